# shellcheck shell=bash disable=SC2016
CONDOR_CONTACT_FILE=contact htmpirun --dry-run --json --cpus 1 | jq -c '.ranks[] | [.rank, .node, .host]'
htmpirun --contact-file contact --dry-run --topology machine.xml --cpus 1 --rankfile-out rankfile >/dev/null
grep -v '^#' rankfile
printf '%s\n' "0 localhost 0 me $PWD 1700000100" "1 localhost 0 me / 1700000100" >local
htmpirun --contact-file local --cpus 1 sh -c 'echo $HTMPI_RANK $HTMPI_NODE $(test "$PWD" = / && echo root)' | sort
