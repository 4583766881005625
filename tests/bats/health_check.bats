#!/usr/bin/env bats
# bulkhead-check, the program behind `ready = http` and `health = http`.
load helpers

setup() {
	common_setup
	background env SOCKET="$WORK/web.sock" backend
	eventually bulkhead-check "$WORK/web.sock" /
}

@test "a status of 200 to 399 passes, and any other is named" {
	for path in /status/204 /status/399 /hints /chunked/100000 /bytes/3000000 /eof/10 '/a b'; do
		run -0 bulkhead-check "$WORK/web.sock" "$path"
		[[ -z $output ]]
	done
	run -1 bulkhead-check "$WORK/web.sock" /status/400
	[[ $output == "bulkhead-check: HTTP status 400" ]]
}

@test "anything but an HTTP reply fails with one line that says why" {
	run -1 bulkhead-check "$WORK/web.sock" /garbage
	[[ $output == "bulkhead-check: the reply is not HTTP" ]]
	run -1 bulkhead-check "$WORK/web.sock" /drop
	[[ $output == "bulkhead-check: the connection closed before a whole reply came" ]]
	run -1 bulkhead-check "$WORK/none.sock" /
	[[ $output == "bulkhead-check: cannot connect to $WORK/none.sock: No such file or directory" ]]
	run -1 bulkhead-check $'ftp://\n'
	[[ $output == 'bulkhead-check: ftp://\x0a is not an http:// URL' ]]
}

@test "a body that is cut or has no valid length fails, and a path is sent as a URL" {
	run -1 bulkhead-check "$WORK/web.sock" /cut
	[[ $output == "bulkhead-check: the connection closed before a whole reply came" ]]
	background "$REPO/tests/bats/gate_canned.py"
	eventually test -s port
	while read -r expected fields; do
		printf 'HTTP/1.1 200 OK\r\n%b\r\n\r\n0\r\n\r\n' "$fields" >reply
		run "-$expected" bulkhead-check "127.0.0.1:$(<port)" '/"%41%'
	done <<-'EOF'
		1 Content-Length: five
		1 Content-Length: 1\r\nContent-Length: 2
		0 Content-Length:\r\n 5
		0 Transfer-Encoding: chunked\r\nContent-Length: 9
	EOF
	grep -qF 'GET /%22%41%25 ' request
}

@test "a server is reached by address, by name and by URL" {
	background python3 -u -m http.server --bind 127.0.0.1 0 >served 2>&1
	eventually grep -q port served
	port=$(sed -n 's/.* port \([0-9]*\) .*/\1/p' served)
	bulkhead-check "127.0.0.1:$port" /served
	bulkhead-check "[::ffff:127.0.0.1]:$port" /served
	bulkhead-check "http://localhost:$port?query#fragment"
	grep -qF '"GET /?query HTTP/1.1" 200' served
	run -1 bulkhead-check "http://127.0.0.1:$port/absent"
	[[ $output == "bulkhead-check: HTTP status 404" ]]
}
