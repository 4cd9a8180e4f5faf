// Runs bake.py in Pyodide: node bake.mjs PACKAGES OUT

import { loadPyodide } from "pyodide";
import { PACKAGES, useGraphviz } from "./web/inside.js";

const pyodide = await loadPyodide({ env: { PYTHONDONTWRITEBYTECODE: "1" } });
pyodide.mountNodeFS(PACKAGES, process.argv[2]);
pyodide.mountNodeFS("/out", process.argv[3]);
await useGraphviz(pyodide);
pyodide.runPython('from playground.bake import Path, bake; bake(Path("/out"))');
