#!/bin/sh
# Builds the checked-out revision of a debugger or a compiler, and runs dbgtest with that build.
#
# Usage, with this script and the tests outside the repository that is being bisected:
#   git bisect start BAD GOOD
#   git bisect run sh bisect.sh 'BUILD COMMAND' DBGTEST_ARGUMENT...
#
# Examples:
#   git bisect run sh ~/bisect.sh 'ninja -C build lldb lldb-server' ~/tests/bug.c --debugger build/bin/lldb
#   git bisect run sh ~/bisect.sh 'ninja -C build clang' ~/tests/bug.c --cc build/bin/clang --debugger gdb
#
# Exit status: 0 good; 1 bad; 125 the revision cannot be tested; 255 abort the bisection.

if [ $# -lt 2 ]; then
    echo "usage: bisect.sh 'BUILD COMMAND' DBGTEST_ARGUMENT..." >&2
    exit 255
fi
build_command=$1
shift

sh -c "$build_command" || exit 125

dbgtest --bisect "$@"
status=$?
case $status in
    0 | 1 | 125) exit $status ;;
    # git would record invalid usage, or a missing dbgtest, as a bad revision.
    *) exit 255 ;;
esac
