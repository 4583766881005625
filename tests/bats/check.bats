load helpers

APP=$'[compartment app]\ncommand = true\nuser = root\ncpu = 0.5\nmemory = 64M\npids = 64'
GATED=$APP$'\nlisten = 0\nprotocol = http'
guard() { printf '[compartment %s]\nupstream = db:5432\nlisten = 0\nprotocol = tcp\n' "$1"; }

# warnings LINE...: checks a profile of these lines, which must pass. Its warnings are in $stderr.
warnings() {
	printf '%s\n' "$@" >p.ini
	run --separate-stderr -0 bulkhead check p.ini
}

# warns TEXT LINE...: they give this one warning.
warns() {
	warnings "${@:2}"
	# shellcheck disable=SC2154 # run sets it
	echo "$stderr"
	[[ $stderr == p.ini:*': warning: '*"$1"* && $stderr != *$'\n'* ]]
}

is_quiet() {
	warnings "$@"
	echo "$stderr"
	[[ -z $stderr ]]
}

@test "the profiles of the README and of the move from pm2 are valid" {
	sed -n '/^```ini/,/^```$/{/^```/!p}' "$REPO/README.md" >readme.ini
	sed -n '/^## pm2/,$p' "$REPO/docs/migrating.md" | sed -n '/^```ini/,/^```$/{/^```/!p}' >pm2.ini
	[[ $(bulkhead check readme.ini) == 'ok: 2 compartments'* ]]
	[[ $(bulkhead check pm2.ini) == 'ok: 1 compartment'* ]]
}

@test "a sound profile passes in silence" {
	is_quiet "$GATED" 'workers = 2' "$(guard db)"
	[[ $output == 'ok: 2 compartments, 2 workers' ]]
}

@test "the example in the manual passes" {
	# shellcheck disable=SC2016 # they are Markdown's backquotes
	sed -n '/^```ini/,/^```$/{/^```/!p}' "$REPO/docs/profile.md" >p.ini
	run --separate-stderr -0 bulkhead check p.ini
	[[ $output == 'ok: 2 compartments'* ]]
}

@test "every error is told in one pass, in the order of the lines" {
	cat >p.ini <<-'END'
		[compartment a]
		command = serve | tee log
		cpu = 1,5
		memory = 512
		prioirty = critical
		timeout = 2s
		after = b
		[compartment b]
		command = serve $NOT_SET_ANYWHERE
		cpu = 1
		cpu = 2
		nonsense
		after = a
	END
	run --separate-stderr -2 bulkhead check p.ini
	[[ -z $output ]]
	[[ $(cut -d: -f2 <<<"$stderr" | xargs) == '2 3 4 5 6 8 9 11 12 13' ]]
	[[ $stderr == *"sh -c"*"no unit"*"'priority'"*"no memory"*"b -> a -> b"* ]]
}

@test "a message shows a file's control characters as text" {
	printf '[compartment a]\nupstream = \xc2\x9b2J\n' >$'\e[31m.ini'
	run -2 bulkhead check $'\e[31m.ini'
	[[ $output == *'\x1b[31m.ini:2: '* && $output != *$'\e'* && $output != *$'\xc2\x9b'* ]]
}

@test "it warns of root unless that is written" {
	warns 'would run as root' "${APP/user = root/}"
}

@test "it warns of JSON that would lose its quotes" {
	warns 'looks like JSON' "$APP" 'env.CONFIG = {"a": 1}'
	is_quiet "$APP" "env.CONFIG = '{\"a\": 1}'"
}

@test "it warns of overcommitted memory" {
	warns 'memory is overcommitted' "${APP/64M/4000T}"
}

@test "it warns of a pool that cannot fit" {
	warns 'needs 66 processes and threads, which cannot fit in pids = 64' "$APP" 'workers = 2' 'threads = 32'
	is_quiet "$APP" 'workers = 2' 'threads = 31'
	warns 'only 2M' "$APP" 'workers = 32'
}

@test "it warns when start-first has no room" {
	warns 'no room for start-first' "$GATED" 'recycle_memory = 40M'
	warns 'no room for start-first' "${GATED/true/true -Xmx48m}"
	warns 'no room for the extra worker' "$GATED" 'threads = 40'
	is_quiet "$GATED" 'recycle_memory = 40M' 'threads = 40' 'replace = stop-first'
	is_quiet "$GATED" 'recycle_memory = 32M'
}

@test "it warns of demand beyond the quota" {
	warns '100/s x 10ms takes cpu = 1, and it gets 0.5' "$APP" 'peak_rate = 100/s' 'cpu_time = 10ms'
	is_quiet "$APP" 'peak_rate = 50/s' 'cpu_time = 10ms'
	warns '13 calls at once, beyond the 1' "$APP" 'workload = cpu' 'peak_rate = 20/s' 'latency = 500ms'
}

@test "it warns of a queue that holds stale work" {
	warns 'stale work' "$GATED" 'max_wait = 10s' 'timeout = 2s'
	warns 'only 39 of its 500 waiters' "$GATED" 'peak_rate = 20/s' 'latency = 500ms' 'max_queue = 500'
	is_quiet "$GATED" 'peak_rate = 20/s' 'latency = 500ms' 'max_queue = 39'
}

@test "it warns of a shared upstream, and of a resource that can shut a member out" {
	warns 'a and b share the upstream db:5432' "$(guard a)" "$(guard b)"
	members=("$(guard a)" 'uses = db' 'reserve = 5' "$(guard b)" 'uses = db')
	is_quiet $'[resource db]\ncapacity = 50' "${members[@]}"
	warns 'oversubscribed: 50 slots share its capacity of 20' $'[resource db]\ncapacity = 20' "${members[@]}"
	warns 'b never gets a unit' $'[resource db]\ncapacity = 5' "${members[@]}"
	is_quiet $'[resource db]\ncapacity = 20' "${members[@]}" 'reserve = 5'
}

@test "it warns of settings that can never come into play" {
	warns 'never reached' "$GATED" 'workload = cpu' 'max_concurrent = 9'
	warns 'restarts for ever' "$APP" 'essential = yes'
}

@test "it looks up programs, folders, users and groups, which plan does not" {
	mkdir bin
	install /dev/null bin/tool
	touch plain
	is_quiet "${APP/true/./tool}" 'directory = bin'
	is_quiet "${APP/true/tool}" 'env.PATH = /nowhere:bin'
	warns 'write ./ before it' "${APP/true/tool}" 'directory = bin'
	warns 'Permission denied' "${APP/true/./plain}"
	warns 'remove any quotes' "${APP/true/\"sleep 1\"}"
	warns 'health: the program' "$APP" 'health = exec no-such-program'
	warns 'directory: cannot use' "$APP" 'directory = nowhere'
	warns 'log: cannot use' "$APP" 'log = nowhere/app.log'
	warns "no user 'no-such-user'" "${APP/root/no-such-user}"
	warns "no group 'no-such-group'" "$APP" 'group = no-such-group'
	run --separate-stderr -0 bulkhead plan p.ini
	[[ -z $stderr ]]
}
