"""Object code on disk, as new processes see it. Most tests use a copy of the package with two kernels of their own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import gramfit as gf
from gramfit._kernels.native import build, store
from gramfit._kernels.native.target import LEVEL, LEVELS

SOURCES = {
    "factor.py": "FACTOR = 2\n",
    "scaled.py": "from .factor import FACTOR\n",
    "times.py": "from . import scaled\nfrom .codegen.jit import kernel\n"
    "@kernel\ndef times(x: int) -> int:\n    return scaled.FACTOR * x\n",
    "plus.py": "from .codegen.jit import kernel\n@kernel\ndef plus(x: int) -> int:\n    return x + 1\n",
}
CALL = "from gramfit._kernels.times import times; import sys; print(times(21), 'numba' in sys.modules)"
WARM = "from gramfit._cli import main; raise SystemExit(main(['warm']))"


class Copy:
    def __init__(self, folder):
        self.folder, self.kernels, self.cache = folder, folder / "gramfit" / "_kernels", folder / "cache"

    def start(self, code, stderr=subprocess.PIPE, **settings):
        environment = os.environ | {"PYTHONPATH": str(self.folder), "NUMBA_CACHE_DIR": str(self.cache)} | settings
        command = [sys.executable, "-B", "-c", code]
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=stderr, text=True)

    def run(self, code, **settings):
        output, errors = self.start(code, **settings).communicate(timeout=200)
        assert not errors
        return output.strip()

    def files(self):
        return sorted(path for path in self.cache.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def warmed(tmp_path_factory):
    copy = Copy(tmp_path_factory.mktemp("warmed"))
    shutil.copytree(Path(gf.__file__).parent, copy.kernels.parent, ignore=shutil.ignore_patterns("__py*", "built"))
    for folder in copy.kernels.glob("*/"):
        if folder.is_dir() and folder.name not in ("codegen", "native"):
            shutil.rmtree(folder)
    waiting = copy.kernels / "waiting.py"  # the threads import it, so it stays, but without its kernel
    waiting.write_text(waiting.read_text().replace("@kernel\n", ""))
    for name, text in SOURCES.items():
        (copy.kernels / name).write_text(text)
    assert copy.run(WARM).startswith("Compiling 2 kernels")
    return copy


@pytest.fixture
def copy(warmed, tmp_path):
    return Copy(shutil.copytree(warmed.folder, tmp_path / "copy"))


def test_after_warm_no_process_imports_numba(copy):
    assert copy.run(CALL) == "42 False"
    assert copy.run(WARM).startswith("All 2 kernels are ready")


def test_built_kernels_need_no_cache_and_write_nothing(copy):
    (copy.cache / "gramfit").rename(copy.kernels / "built")
    before = sorted(copy.folder.rglob("*"))
    assert copy.run(CALL) == "42 False"
    assert sorted(copy.folder.rglob("*")) == before


def test_an_edit_compiles_only_the_kernels_that_import_it(copy):
    (copy.kernels / "factor.py").write_text("FACTOR = 3\n")
    assert copy.run("from gramfit._kernels.plus import plus; import sys; print(plus(1), 'numba' in sys.modules)") == (
        "2 False"
    )
    assert copy.run(CALL) == "63 True"


def test_an_edit_after_the_import_does_not_get_the_old_code(copy):
    shutil.rmtree(copy.cache)
    edit = f"import gramfit._kernels.times; open({str(copy.kernels / 'factor.py')!r}, 'w').write('FACTOR = 5'); "
    assert copy.run(edit + CALL) == "42 True"
    assert copy.run(CALL) == "105 True"


def test_processes_that_find_a_truncated_file_at_once_mend_it(copy):
    for path in copy.files():
        path.write_bytes(path.read_bytes()[:700])
    processes = [copy.start(CALL) for _ in range(2)]
    assert [process.communicate()[0].split()[0] for process in processes] == ["42", "42"]
    assert copy.run(CALL) == "42 False"
    assert len(copy.files()) == 2


def test_no_damaged_or_misnamed_file_is_read(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    store.keep("some", b"object code")
    [path] = tmp_path.rglob("some")
    whole = path.read_bytes()
    assert store.read("some") == b"object code"
    path.with_name("other").write_bytes(whole)
    assert store.read("other") is None
    for k in range(len(whole)):
        for damaged in (whole[:k], whole[:k] + bytes([whole[k] ^ 1]) + whole[k + 1 :]):
            path.write_bytes(damaged)
            assert store.read("some") is None


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
def test_with_nowhere_to_write_it_compiles_and_tells_a_terminal_once(copy):
    (copy.kernels / "__pycache__").touch()  # a file in the folder's place stops even the superuser
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": "", "NUMBA_CACHE_DIR": ""}
    screen, terminal = os.openpty()
    code = f"{CALL}; from gramfit._kernels.plus import plus; print(plus(1))"
    assert copy.run(code, stderr=terminal, **nowhere).split() == ["42", "True", "2"]
    os.set_blocking(screen, False)
    assert os.read(screen, 4096).count(b"compiling") == 1
    os.close(screen)
    os.close(terminal)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_forked_while_a_thread_compiles_can_compile(copy):
    shutil.rmtree(copy.cache)
    code = """if True:
        import os, signal, sys, threading, time
        from gramfit._kernels.plus import plus
        from gramfit._kernels.times import times
        threading.Thread(target=plus, args=(1,)).start()
        while "numba" not in sys.modules:
            time.sleep(0.001)
        if os.fork() == 0:
            signal.alarm(100)
            os._exit(times(21))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """
    assert copy.run(code, PYTHONWARNINGS="ignore") == "42"


def test_ctrl_c_while_the_compiler_loads_spoils_no_later_call(copy):
    shutil.rmtree(copy.cache)
    code = """if True:
        import signal, sys
        from gramfit._kernels.plus import plus
        from gramfit._kernels.times import times
        signal.signal(signal.SIGINT, signal.default_int_handler)
        once = [signal.SIGINT]
        def interrupt(event, arguments):
            if once and event == "import" and arguments[0] == "numba.core.decorators":
                signal.raise_signal(once.pop())
        sys.addaudithook(interrupt)
        try:
            plus(1)
        except KeyboardInterrupt:
            print(plus(1), times(21))
    """
    assert copy.run(code) == "2 42"


def test_a_level_that_is_unknown_or_beyond_the_cpu_is_refused(copy):
    assert "GRAMFIT_CPU must be one of" in copy.start(CALL, GRAMFIT_CPU="sse9").communicate()[1]
    for name in [name for name, level in LEVELS.items() if not level.is_runnable]:
        assert "which this CPU cannot run" in copy.start(CALL, GRAMFIT_CPU=name).communicate()[1]


def test_importing_the_kernels_imports_no_compiler():
    code = "import sys; from gramfit._kernels.native import build; print(len(build.every_variant()), *sys.modules)"
    count, *modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert int(count) > 30 and not {"numba", "llvmlite"} & set(modules)


def test_the_build_finds_kernels_in_every_folder_with_their_variants():
    found = {(kernel.name, variant) for kernel, variant in build.every_variant()}
    assert {("narrow.sum_narrow_gram", 0), ("windows.fit_some_windows", 1), ("small.solve_small", 0)} <= found
    assert (store.BUILT / LEVEL.name).is_dir() <= (not build.missing())  # an installed wheel lacks none
