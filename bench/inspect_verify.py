"""Times `dbgtest inspect` against llvm-dwarfdump, and `--verify` on inputs of increasing size.

Usage: python3 bench/inspect_verify.py DBGTEST

Requires clang, lld and the LLVM tools. The inputs are generated, or downloaded with apt-get, into
.tools/bench/inspect.
"""

from __future__ import annotations

import subprocess
from pathlib import Path

from timing import MB, find_llvm_tool, measure_median, parse_dbgtest_path, print_table_header, print_table_row

INPUT_DIRECTORY = Path(__file__).resolve().parent.parent / ".tools" / "bench" / "inspect"

SOURCE = r"""
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <regex>
#include <sstream>
#include <unordered_map>

std::string count_words(std::istream &text, const std::function<bool(const std::string &)> &is_included) {
  std::unordered_map<std::string, std::shared_ptr<std::map<int, double>>> words;
  const std::regex word("[a-z]+");
  int number = 0;
  for (std::string line; std::getline(text, line); number++)
    for (std::sregex_iterator it(line.begin(), line.end(), word), end; it != end; ++it) {
      auto &lines = words[it->str()];
      if (!lines) lines = std::make_shared<std::map<int, double>>();
      (*lines)[number] += 1.0 / line.size();
    }
  std::vector<std::pair<size_t, std::string>> ranked;
  for (auto &[name, lines] : words)
    if (is_included(name)) ranked.emplace_back(lines->size(), name);
  std::stable_sort(ranked.begin(), ranked.end());
  std::ostringstream out;
  for (auto &[count, name] : ranked) out << name << ' ' << count << '\n';
  return out.str();
}
"""


def run_command(*command: str | Path) -> str:
    """Runs `command` in INPUT_DIRECTORY, and returns the standard output."""
    return subprocess.run(command, cwd=INPUT_DIRECTORY, check=True, stdout=subprocess.PIPE, text=True).stdout


def get_dwarf_size(path: Path) -> int:
    """Returns the total size in bytes of the debug sections of `path`, which are uncompressed."""
    rows = (line.split() for line in run_command(find_llvm_tool("llvm-size"), "-A", path).splitlines())
    return sum(int(row[1]) for row in rows if row and row[0].startswith(".debug_"))


def build_clang_library(megabytes: int) -> Path:
    """Returns a library with about `megabytes` MB of DWARF, building the library if necessary.

    The library consists of copies of one C++ file with renamed symbols, built at -O0 and at -O2.
    """
    library = INPUT_DIRECTORY / f"clang-{megabytes}.so"
    if library.exists():
        return library
    objects = [INPUT_DIRECTORY / f"count_words-O{level}.o" for level in (0, 2)]
    (INPUT_DIRECTORY / "count_words.cpp").write_text(SOURCE)
    for level, path in zip((0, 2), objects):
        if not path.exists():
            flags = ["-std=c++17", "-g", f"-O{level}", "-fPIC"]
            run_command(find_llvm_tool("clang++"), *flags, "-c", "count_words.cpp", "-o", path)

    copies: list[Path] = []

    def link_copies(pair_count: int) -> int:
        """Links `pair_count` copies of both objects, and returns the library's DWARF size."""
        while len(copies) < 2 * pair_count:
            index = len(copies)
            copies.append(INPUT_DIRECTORY / f"copy-{index}.o")
            run_command(find_llvm_tool("llvm-objcopy"), f"--prefix-symbols=c{index}_", objects[index % 2], copies[-1])
        run_command(find_llvm_tool("ld.lld"), "-shared", *copies, "-o", "partial.so")
        return get_dwarf_size(INPUT_DIRECTORY / "partial.so")

    # The linker deduplicates strings, so the second pair gives the size of each additional pair.
    one_pair_size = link_copies(1)
    two_pair_size = link_copies(2)
    link_copies(2 + (megabytes * MB - two_pair_size) // (two_pair_size - one_pair_size) + 1)
    for copy in copies:
        copy.unlink()
    return (INPUT_DIRECTORY / "partial.so").rename(library)


def download_librados() -> Path | None:
    """Returns the largest file of librados2-dbg, decompressed, or None if the download fails."""
    symlink = INPUT_DIRECTORY / "librados" / "plain.debug"
    if symlink.exists():
        return symlink
    try:
        run_command("apt-get", "download", "-q", "librados2-dbg")
    except (OSError, subprocess.CalledProcessError):
        return None
    package = next(INPUT_DIRECTORY.glob("librados2-dbg_*.deb"))
    run_command("dpkg", "-x", package, "librados")
    package.unlink()
    largest_file = max((INPUT_DIRECTORY / "librados").rglob("*.debug"), key=lambda path: path.stat().st_size)
    run_command(find_llvm_tool("llvm-objcopy"), "--decompress-debug-sections", largest_file, largest_file)
    # The supplementary debug file is located relative to `largest_file`, so link instead of moving.
    symlink.symlink_to(largest_file.relative_to(symlink.parent))
    return symlink


def compare_with_dwarfdump(dbgtest: Path, option: str, library: Path) -> None:
    """Prints the cost of `option` on the 100 MB `library`, for `dbgtest inspect` and llvm-dwarfdump."""
    dwarfdump = find_llvm_tool("llvm-dwarfdump")
    dbgtest_run = measure_median(dbgtest, "inspect", option, library)
    dwarfdump_run = measure_median(dwarfdump, option, library)
    print_table_header("100 MB of clang DWARF", "Wall s", "CPU s", "Peak MB")
    for name, run in [("dbgtest inspect", dbgtest_run), (Path(dwarfdump).name, dwarfdump_run)]:
        cells = [f"{run.wall_seconds:.2f}", f"{run.cpu_seconds:.2f}", f"{run.peak_megabytes:.0f}"]
        print_table_row(f"`{name} {option}`", *cells)
    print_table_row("Ratio", *(f"{baseline / value:.1f}x" for baseline, value in zip(dwarfdump_run, dbgtest_run)))


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    INPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    inputs = {f"clang, {megabytes} MB": build_clang_library(megabytes) for megabytes in (25, 50, 100)}
    if gcc_file := download_librados():
        inputs["GCC, librados2-dbg"] = gcc_file
    dbgtest_runs = {name: measure_median(dbgtest, "inspect", "--verify", path) for name, path in inputs.items()}

    for option in ("--verify", "--statistics"):
        compare_with_dwarfdump(dbgtest, option, inputs["clang, 100 MB"])

    print_table_header("`inspect --verify` on", "DWARF MB", "Wall s", "CPU ms per MB", "Peak MB")
    for name, run in dbgtest_runs.items():
        dwarf_megabytes = get_dwarf_size(inputs[name]) / MB
        print_table_row(
            name,
            f"{dwarf_megabytes:.0f}",
            f"{run.wall_seconds:.2f}",
            f"{1000 * run.cpu_seconds / dwarf_megabytes:.1f}",
            f"{run.peak_megabytes:.0f}",
        )
    if not gcc_file:
        print("\n`apt-get download librados2-dbg` failed, so the GCC input was not measured.")


if __name__ == "__main__":
    main()
