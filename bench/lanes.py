"""Compares a lane loop with a script in the debugger's own Python that checks the same values.

Both debug the same CPU-device executable under a debug server. The script attaches to the device
process, and checks the values in a breakpoint callback, which each lane calls once.

Usage: python3 bench/lanes.py DBGTEST
"""

from __future__ import annotations

import os
import re
import tempfile
from pathlib import Path

from lit_suite import GDB_COMMAND, LLDB_COMMAND
from timing import compute_median, measure_once, parse_dbgtest_path, print_table_header, print_table_row

ROUND_COUNT = 3
BLOCK_SIZE = 256

TEST = """\
// dbgtest:
//   for each of {lane_count} lanes reaching gpu @store:
//     expect id == $block.x * 256 + $thread.x
//     expect twice == 2 * ($block.x * 256 + $thread.x)
//     expect half == $thread.x / 2.0
// end
#include <hip/hip_runtime.h>

__global__ void fill(float *out) {{
  int id = blockIdx.x * blockDim.x + threadIdx.x;
  int twice = 2 * id;
  float half = threadIdx.x / 2.0f;
  out[id] = twice + half;  // @store
}}

int main() {{
  float *out;
  if (hipMalloc(&out, {lane_count} * sizeof *out) != hipSuccess) return 2;
  fill<<<{block_count}, 256>>>(out);
  return hipDeviceSynchronize() != hipSuccess;
}}
"""
STORE_LINE = TEST[: TEST.index("// @store")].count("\n") + 1

# `check_lane` returns whether every lane has had the expected values, which stops the program.
CHECK_SCRIPT = """\
import os
checked_ids = set()

def check_lane(lane_id, twice, half):
    if twice == 2 * lane_id and half == lane_id % 256 / 2 and 0 <= lane_id < {lane_count}:
        checked_ids.add(lane_id)
    return len(checked_ids) == {lane_count}
"""

GDB_SCRIPT = """\
class LaneBreakpoint(gdb.Breakpoint):
    def stop(self):
        read = gdb.selected_frame().read_var
        return check_lane(int(read("id")), int(read("twice")), float(read("half")))

for command in ["file {program}", "set remote exec-file {program}", "set schedule-multiple on",
                "target extended-remote | gdbserver --once --multi - 2>/dev/null", "tbreak dbgtest_device_ready", "run"]:
    gdb.execute(command)
pid = int(gdb.parse_and_eval("*(int *)&dbgtest_device_pid"))
for command in ["add-inferior -exec {program}", "inferior 2", "attach %d" % pid]:
    gdb.execute(command)
LaneBreakpoint("lanes.hip:{line}")
gdb.execute("continue")
gdb.execute("kill inferiors 1 2")
gdb.execute("disconnect")
os._exit(len(checked_ids) != {lane_count})
"""

LLDB_SCRIPT = """\
import lldb

def handle_hit(frame, location, session):
    read = frame.FindVariable
    return check_lane(read("id").signed, read("twice").signed, float(read("half").value))

def __lldb_init_module(debugger, session):
    debugger.SetAsync(False)
    host = debugger.CreateTarget("{program}")
    host.BreakpointCreateByName("dbgtest_device_ready")
    host.LaunchSimple(None, None, ".")
    address = host.FindSymbols("dbgtest_device_pid")[0].symbol.addr.GetLoadAddress(host)
    pid = host.process.ReadUnsignedFromMemory(address, 4, lldb.SBError())
    device = debugger.CreateTarget("{program}")
    device.Attach(lldb.SBAttachInfo(pid), lldb.SBError())
    device.BreakpointCreateByLocation("lanes.hip", {line}).SetScriptCallbackFunction("peer.handle_hit")
    host.process.Detach()
    device.process.Continue()
    device.process.Kill()
    os._exit(len(checked_ids) != {lane_count})
"""

PEERS = {
    "gdb": (GDB_SCRIPT, f"{GDB_COMMAND} -x peer.py"),
    "lldb": (LLDB_SCRIPT, f"{LLDB_COMMAND} -o 'command script import peer.py' -o 'quit 1'"),
}


def build_program(dbgtest: Path) -> str:
    """Runs lanes.hip once, and returns the path of the executable in the cache."""
    measure_once(dbgtest, "lanes.hip", "--filter", "cpu", "--debugger", "gdb", "--keep-transcripts")
    transcript = Path("dbgtest-out/lanes.hip/gdb-cpu/transcript.txt").read_text()
    return str(re.findall(r'-file-exec-and-symbols .*"(.*)"', transcript)[0])


def main() -> None:
    dbgtest = parse_dbgtest_path(__doc__)
    print_table_header("Lanes", "Debugger", "Python script, s", "dbgtest, s", "Ratio")
    with tempfile.TemporaryDirectory() as temp_directory:
        os.chdir(temp_directory)
        os.environ["DBGTEST_CACHE"] = "cache"
        for lane_count in (1024, 8192):
            Path("lanes.hip").write_text(TEST.format(lane_count=lane_count, block_count=lane_count // BLOCK_SIZE))
            program = build_program(dbgtest)
            for debugger, (script, command) in PEERS.items():
                text = (CHECK_SCRIPT + script).format(lane_count=lane_count, program=program, line=STORE_LINE)
                Path("peer.py").write_text(text)
                rounds = []
                for _ in range(ROUND_COUNT):
                    peer_run = measure_once("sh", "-c", command)
                    rounds.append(
                        [peer_run, measure_once(dbgtest, "lanes.hip", "--filter", "cpu", "--debugger", debugger)]
                    )
                peer_seconds, seconds = (compute_median(runs).wall_seconds for runs in zip(*rounds))
                print_table_row(
                    f"{lane_count:,}",
                    debugger,
                    f"{peer_seconds:.2f}",
                    f"{seconds:.2f}",
                    f"{peer_seconds / seconds:.1f}×",
                )


if __name__ == "__main__":
    main()
