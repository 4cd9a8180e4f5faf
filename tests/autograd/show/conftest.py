import errno
import os

import pytest


@pytest.fixture
def full_disk(monkeypatch):
    """Each file fails at the last moment, as it is flushed to the disk."""

    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
