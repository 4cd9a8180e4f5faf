"""The instructions that the kernels run.

An instruction is a row of `ROW` integers: an opcode, the slot of its result, and its operands.
A *slot* holds one number per *lane*, and each lane works on a different example. A *cell* holds
one weight, the same for all lanes, and has a grad beside it.
"""

ROW = 8
SHORT_ROW = 12  # with one lane, a row of fewer weights is not worth a vector

# Arithmetic on the slots a, b and c. MUL_ADD is a·b + c, and IF_GREATER is c if a > b, else 0.
COPY, ADD, SUB, MUL, MUL_ADD, ABS, RELU, MAX, MIN, WHERE, IF_GREATER = range(11)
GREATER, AT_LEAST, EQUAL, UNEQUAL = range(11, 15)
# The last two have a second result that costs little more: sech²(a/2) or sech²(a), in slot b.
SECH2, SIGMOID, TANH = range(15, 18)
ATAN, ATAN2, ERF, MONOMIAL, XLOGY, DIRECTION = range(18, 24)
DOT = 24  # Σ x·y over the b slots x₁, y₁, x₂, … that are listed in the code from position a

# Eager code may raise at these, so they run even if unused, and report a result that is not finite.
DIV, SQUARE, SQRT, EXP, EXPM1, POW, LOG, LOG1P, SIN, COS, TAN, HYPOT = range(25, 37)
LOG2, LOG10, SINH, COSH, ASIN, ACOS, ASINH, ACOSH, ATANH = range(37, 46)
SUM = 46  # of the b slots that are listed in the code from position a

# Matrix products. W is m rows of k cells from cell w; x is k slots in a row, and y is m of them.
PRODUCT = 47  # (y, x, w, m, k): y = W·x
PRODUCT_BACK = 48  # (x, y, w, m, k, n): x = Wᵀ·y, for the first n of the k
PRODUCT_GRAD = 49  # (y, x, w, m, k): W's grads += y·xᵀ, summed over the lanes

# Lookups, in a table of n rows of m cells from cell w. Slot x holds the index.
TAKE = 50  # (y, x, w, m, n): y = the row
TAKE_GRAD = 51  # (y, x, w, m, n): the row's grads += y

BROADCAST = 52  # (slot, cell): every lane gets the weight
REDUCE = 53  # (slot, cell): the grad gains the sum over the lanes
ALIAS = 54  # (cell, original): a second copy of a weight, for a matrix that shares it
FOLD = 55  # (cell, original): the copy hands its grad to the original
