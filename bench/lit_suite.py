"""Configures lit, FileCheck and the debuggers as a user who has tuned them for speed would."""

from __future__ import annotations

import os
from pathlib import Path

from timing import find_llvm_tool

JOBS_OPTION = f"-j{len(os.sched_getaffinity(0))}"

# The debuggers read no init files, and only the program's debug info.
GDB_COMMAND = (
    "gdb -batch -nx -iex 'set sysroot /' -iex 'set debug-file-directory' -iex 'set auto-solib-add off'"
    " -iex 'set auto-load off' -iex 'set debuginfod enabled off'"
)
LLDB_COMMAND = (
    f"{find_llvm_tool('lldb', is_required=False)} -b -x -O 'settings set symbols.enable-external-lookup false'"
    " -O 'settings set target.preload-symbols false' -O 'settings set plugin.jit-loader.gdb.enable off'"
)

CONFIG = """\
import os
import lit.formats
config.name = "bench"
config.test_format = lit.formats.ShTest()
config.suffixes = [".c", ".hip", ".cu"]
config.environment.update(os.environ, PATH={path!r}, HIP_PLATFORM="amd")
config.substitutions += [("%compile", {compile!r}), ("%gdb", {gdb!r}), ("%lldb", {lldb!r})]
"""


def configure_lit(suite: Path, compile_command: str) -> list[str | Path]:
    """Writes the configuration of `suite`, and returns the command that runs `suite`."""
    llvm_bin_directory = Path(find_llvm_tool("FileCheck")).resolve().parent
    search_path = f"{os.environ['PATH']}:{llvm_bin_directory}"
    config = CONFIG.format(path=search_path, compile=compile_command, gdb=GDB_COMMAND, lldb=LLDB_COMMAND)
    (suite / "lit.cfg").write_text(config)
    return [llvm_bin_directory / "lit", "-q", JOBS_OPTION, suite]
