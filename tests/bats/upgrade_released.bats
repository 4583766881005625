#!/usr/bin/env bats
# What a release hands over must open whole in every later one. See upgrade_released/record.
load helpers
load logs
load changes

RELEASED=$BATS_TEST_DIRNAME/upgrade_released

replied() { eventually grep -qsF -- "$2" "$1.reply"; }

# take_over VERSION: as if that release had executed this build.
take_over() {
	python3 "$RELEASED/state.py" replay "$RELEASED/$1.json" \
		"$BUILD/bulkhead" run --no-cgroups shop.ini >out 2>err 3>&- &
	SUPERVISOR=$!
	replied upgrade '{"exit":0}'
	await web database talker once
}

@test "all that 0.1.0 handed over is there to hand on" {
	take_over 0.1.0
	eventually has_said talker.0 'before and after' talker.log
	mkdir bin
	printf '#!/bin/sh\nexec python3 %q record again.json %q "$@"\n' \
		"$RELEASED/state.py" "$BUILD/bulkhead" >bin/bulkhead
	chmod +x bin/bulkhead
	bulkhead upgrade
	python3 "$RELEASED/state.py" compare again.json
	run ! grep cannot err
}

@test "the states, counters, logs and waiting requests of 0.1.0 go on" {
	take_over 0.1.0
	[[ $(bulkhead status --json | jq -r '[.compartments[].state] | join(" ")') == \
		'running running running starting waiting finished failed stopped' ]]
	holds web '.restarts == 3 and .gate.admitted == 7 and ([.workers[].standby] | sort) == [false, false, true]'
	holds talker '.limits.memory_bytes == 100 * 1024 * 1024'
	[[ $(bulkhead status --json | jq -c '.resources | map([.name, .capacity])') == '[["pool",4]]' ]]
	has_event '.compartment == "broken" and .kind == "failed"'

	replied logs 'talker.0 before and after'
	[[ $(bulkhead logs talker | said talker.0 - | head -n 2) == $'whole\nbefore and after' ]]
	python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"READY=1", sys.argv[1])' \
		"/run/bulkhead/$BULKHEAD_INSTANCE"/n*
	replied start '{"exit":0}'
	replied wait '{"exit":0}'
	replied events '"later"'
	kill "$(jq '.control.clients[].exec.task["child.pid"] // empty' given.json)"
	replied exec '{"exit":143}'

	bulkhead kill web talker
	await web talker
	curl -sf "$(url_of web)"
	holds web '.restarts == 6 and .gate.admitted == 8'
	environment_of "$(worker_pids talker)" | grep -x COLOUR=blue
	[[ $(stat -c %U "/proc/$(worker_pids talker)") == nobody ]]
}
