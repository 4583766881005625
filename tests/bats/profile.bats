# Profiles as people save them, and at their limits. tests/unit has the cases of each key.
load helpers

sample() {
	cat <<-'END'
		[defaults]
		memory = 256M

		[compartment web]
		command = sleep 1000
		env.GREETING = héllo wörld
		cpu = 1.5
		workload = io
		peak_rate = 20/s
		latency = 500ms
	END
}

plan() { bulkhead plan --json --cpus 8 "$@"; }

# refused_within MIB WORDS [PROFILE]: with that much address space, of which ASan would need more.
refused_within() {
	local limit=$(($1 << 20))
	if ldd "$BUILD/bulkhead" | grep -q libasan; then limit=unlimited; fi
	run -2 prlimit --as="$limit" bulkhead plan --cpus 8 "${3:-p.ini}"
	[[ $output == *"$2"* && ${#lines[@]} == 1 ]]
}

# compartments COUNT [SETTING]
compartments() {
	printf '[defaults]\ncommand = true\ncpu = 1\nmemory = 1M\n%s\n' "${2:-}"
	seq -f '[compartment c%g]' "$1"
}

@test "line endings, a BOM, tabs, letter case and a missing last newline give the same plan" {
	sample >clean.ini
	sample | sed 's/$/\r/; 1s/^/\xef\xbb\xbf/' >windows.ini
	sample | sed -E 's/ = /\t=\t/; s/^/\t/; s/peak_rate/Peak-Rate/; s/io$/IO/' >tabs.ini
	printf '%s' "$(sample)" >'sans fin é.ini'
	expected=$(plan clean.ini)
	[[ $(jq '.compartments[0].workers' <<<"$expected") == 13 ]]
	for file in windows.ini tabs.ini 'sans fin é.ini' <(sample); do
		run -0 plan "$file"
		[[ $output == "$expected" ]]
	done
}

@test "UTF-16, Latin-1, a NUL byte and a decimal comma are named as the cause" {
	sample | iconv -f UTF-8 -t UTF-16 >p.ini
	run -2 plan p.ini
	[[ $output == 'p.ini:1: the file is in UTF-16'* ]]
	sample | iconv -f UTF-8 -t UTF-16BE >p.ini
	run -2 plan p.ini
	[[ $output == 'p.ini:1: the file is in UTF-16'* ]]
	sample | iconv -f UTF-8 -t LATIN1 >p.ini
	run -2 plan p.ini
	[[ $output == 'p.ini:6: the byte 0xe9 is not valid UTF-8'* ]]
	sample | sed 's/sleep/sl\x00eep/' >p.ini
	run -2 plan p.ini
	[[ $output == 'p.ini:5: the file has a NUL byte'* ]]
	sample | sed 's/1\.5/1,5/' >p.ini
	run -2 plan p.ini
	[[ $output == 'p.ini:7: cpu: '*'decimal comma'* ]]
}

@test "a folder is read in name order, and defaults stay in their file" {
	mkdir d
	printf '[defaults]\nworkers = 3\n[compartment second]\ncommand = true\ncpu = 1\nmemory = 1G\n' >d/20.ini
	printf '[compartment first]\ncommand = true\ncpu = 1\nmemory = 1G\nafter = second\n' >d/10.ini
	echo junk | tee d/30.ini.bak d/.40.ini d/README
	[[ $(plan d | jq -c '[.compartments[] | .name, .workers]') == '["first",1,"second",3]' ]]
	cp d/10.ini d/50.ini
	run -2 plan d/
	[[ $output == 'd/50.ini:1: [compartment first] is repeated: it is already at d/10.ini:1'* ]]
}

@test "a pipe in a folder, or named by a profile, is refused and not waited for" {
	mkdir d
	mkfifo d/pipe.ini
	{ sample && echo 'env_file = pipe.ini'; } >d/a.ini
	run -2 timeout "$PATIENCE" bulkhead check d
	[[ $(grep -c 'not a regular file' <<<"$output") == 2 ]]
}

@test "4,096 compartments and 16,384 workers load, and one more of either does not" {
	compartments 4096 'workers = 4' >p.ini
	[[ $(plan p.ini | jq '[.compartments[].workers] | add') == 16384 ]]
	echo 'workers = 5' >>p.ini
	refused_within 64 'limit of 16384'
	compartments 4097 >p.ini
	refused_within 64 'limit of 4096 compartments'
}

@test "16 MiB load, and one byte more, or input without end, does not" {
	{ sample && yes "# $(printf '%0999d' 0)"; } | head -c $((16 << 20)) >p.ini
	run -0 plan p.ini
	echo >>p.ini
	refused_within 64 'limit of 16 MiB'
	refused_within 64 'limit of 16 MiB' /dev/zero
}

@test "files that a profile names may come to 16 MiB, and no more" {
	compartments 1 $'listen = 8080\nprotocol = http\nfallback = page' >p.ini
	truncate -s 16M page
	run -0 plan p.ini
	truncate -s +1 page
	refused_within 64 'limit of 16 MiB'
}

@test "4,096 resources, 256 upstreams and 10,000,000 slots load, and one more of any does not" {
	guard() {
		printf '[compartment g]\nlisten = 8080\nprotocol = tcp\nmax_concurrent = %s\n' "$3"
		echo "upstream = $(seq -s ' ' -f 127.0.0.1:%g "$2")"
		seq -f $'[resource r%g]\ncapacity = 1' "$1"
	}
	guard 4096 256 10000000 >p.ini
	run -0 plan p.ini
	guard 4097 1 1 >p.ini
	refused_within 64 'limit of 4096 resources'
	guard 0 257 1 >p.ini
	refused_within 64 256
	guard 0 1 10000001 >p.ini
	refused_within 64 10000000
}

@test "a variable may come to 128 KiB, and a command or an environment to 2 MiB" {
	# With V=, and the NUL that ends it.
	variable() { compartments 1 "env.H = $(printf '%032767d' 0)"$'\n'"env.V = $1\$H\$H\$H\$H"; }
	variable x >p.ini
	run -0 plan p.ini
	variable xx >p.ini
	refused_within 64 '128 KiB'
	{ variable x && echo "command = true $(printf '$V %.0s' {1..15})" && seq -f 'env.W%g = $H' 55; } >p.ini
	run -0 plan p.ini
	{ variable x && echo "command = true $(printf '$V %.0s' {1..17})"; } >p.ini
	refused_within 64 '2 MiB'
	{ variable x && seq -f 'env.W%g = $H' 60; } >p.ini
	refused_within 64 '2 MiB'
}

# bats test_tags=once
@test "variables far past their limits are refused before they are all kept" {
	{ compartments 1 && seq -f 'env.V%.0f = x' 980000; } >p.ini
	refused_within 128 'the environment grows past 2 MiB'
	{ compartments 0 && seq -f 'env.V%g = x' 100000 && seq -f '[compartment c%g]' 4096; } >p.ini
	refused_within 96 'limit of 128 MiB'
}

@test "a flood of errors is counted once 10,000 are listed" {
	{ sample && seq 10005; } >p.ini
	[[ $(plan p.ini 2>&1 | tail -n 1) == 'and 5 more' ]]
}

@test "a worker receives its arguments, variables and directory exactly" {
	mkdir 'é d'
	echo 'export SECRET="a b" # note' >vars
	launch_small <<-'END'
		[compartment job]
		oneshot = yes
		directory = "é d"
		env_file = vars
		env.Mixed = ${UNSET_NAME:-x;y} $SECRET
		command = sh -c 'printf "[%s]" "$@" "$Mixed" >seen' sh \
		  100% 'a ; b' "c # $BULKHEAD_WORKER" $SECRET \$x ''
	END
	await_exit
	[[ $(<'é d/seen') == '[100%][a ; b][c # 0][a b][$x][][x;y a b]' ]]
}
