import os
import shutil
import subprocess
import sys
from pathlib import Path

import agents


def test_an_edit_to_an_inlined_function_is_never_served_stale(tmp_path):
    package = tmp_path / "agents"
    package.mkdir()
    shutil.copy(Path(agents.__file__).with_name("_jit.py"), package)
    (package / "__init__.py").touch()
    header = "from agents._jit import rule\n"
    (package / "outer.py").write_text(
        f"{header}from agents.inner import inner\n@rule\ndef outer(): return inner()"
    )

    def answer_and_cache_hits(value):
        (package / "inner.py").write_text(f"{header}@rule\ndef inner(): return {value}")
        program = "from agents.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        call = [sys.executable, "-B", "-c", program]
        return subprocess.check_output(call, cwd=tmp_path, env=env, text=True).split()

    assert answer_and_cache_hits(1) == ["1", "0"]
    assert answer_and_cache_hits(1) == ["1", "1"]
    assert answer_and_cache_hits(2) == ["2", "0"]
    assert not list(package.rglob("*.nbi"))
