#!/usr/bin/env bats
# Gates in front of outside dependencies.
load helpers
load gate

# Serves TLS on port SECURE as localhost, with a certificate from ca.pem, in front of a `backend`.
start_nginx() {
	outside
	certificate ca
	certificate server -CA ca.pem -CAkey ca.key -addext subjectAltName=DNS:localhost
	SECURE=$(free_port)
	cat >nginx.conf <<-EOF
		daemon off;
		master_process off;
		pid nginx.pid;
		events {}
		http {
			access_log off;
			client_max_body_size 0;
			$(printf '%s_temp_path spool;' client_body proxy fastcgi uwsgi scgi)
			server {
				listen 127.0.0.1:$SECURE ssl;
				ssl_certificate server.pem;
				ssl_certificate_key server.key;
				location = /who { return 200 "\$http_host \$ssl_server_name \$connection_requests\n"; }
				location / { proxy_pass http://127.0.0.1:$OUTSIDE; }
			}
		}
	EOF
	background nginx -p "$WORK" -c nginx.conf -e nginx.log
	eventually listens "$SECURE"
}

@test "an HTTPS upstream gets its own Host and SNI, on a connection that is kept" {
	start_nginx
	web "upstream = https://localhost:$SECURE" 'upstream_ca = ca.pem'
	[[ $(get /who) == "localhost:$SECURE localhost 1" ]]
	[[ $(get /who) == "localhost:$SECURE localhost 2" ]]
	head -c 5000000 /dev/urandom >data
	get /echo --data-binary @data | cmp - data
	eventually gate_is_idle
}

@test "a certificate from an unknown authority or for another name is refused" {
	start_nginx
	certificate stranger
	supervise_small < <(
		section untrusted "upstream = https://localhost:$SECURE"
		section stranger "upstream = https://localhost:$SECURE" 'upstream_ca = stranger.pem'
		section misnamed "upstream = https://127.0.0.1:$SECURE" 'upstream_ca = ca.pem'
	)
	for name in untrusted stranger misnamed; do
		URL=$(url_of $name)
		verdict_is '502 unreachable' /
		eventually grep -q "$name.*certificate is refused" err
	done
	[[ $(curl -s "127.0.0.1:$OUTSIDE/count") == 0 ]]
}

@test "calls are spread over several addresses, and go round one that is down" {
	outside
	first=$OUTSIDE first_pid=$!
	outside
	second_pid=$!
	web "upstream = 127.0.0.1:$first, localhost:$OUTSIDE"
	holds web '.state == "running" and .workers == []'
	[[ $(get '/?[1-4]' | sort -u | wc -l) == 2 ]]
	kill "$first_pid"
	eventually is_dead "$first_pid"
	[[ $(get '/?[1-4]' -d x | sort -u) == "$second_pid" ]]
	kill "$second_pid"
	eventually is_dead "$second_pid"
	[[ $(verdict '/?[1-3]' | sort -u) == '502 unreachable' ]]
	background env PORT="$first" backend
	eventually listens "$first"
	verdict_is 200 /
}

@test "a name that does not resolve is told, and is looked up again" {
	outside
	echo '127.0.0.1 localhost' >hosts
	echo 'hosts: files' >nsswitch.conf
	# Both files are replaced in the supervisor's own mount namespace only.
	WRAPPER=(unshare --mount sh -c
		'mount --bind hosts /etc/hosts && mount --bind nsswitch.conf /etc/nsswitch.conf && exec "$@"' -)
	web "upstream = shop.test:$OUTSIDE"
	verdict_is '502 unreachable' /
	eventually grep -q 'cannot look up shop.test' err
	echo '127.0.0.2 shop.test' >hosts
	eventually gate_is_idle
	verdict_is '502 unreachable' /
	echo '127.0.0.1 shop.test' >hosts
	eventually verdict_is 200 /
}

@test "another upstream takes over in place" {
	outside
	web "upstream = 127.0.0.1:$OUTSIDE"
	occupy 1
	outside
	next=$!
	bulkhead set web "upstream=127.0.0.1:$OUTSIDE"
	[[ $(get /) == "$next" ]]
	touch free
	file_is held.0 200
}

@test "a body that comes late after HEAD or 304 spoils no other call" {
	server=$REPO/tests/bats/gate_late_body.py OUTSIDE=$(free_port)
	background env PORT="$OUTSIDE" "$server"
	eventually listens "$OUTSIDE"
	supervise_small < <(
		section worker "command = $server" 'workers = 1'
		section outside "upstream = 127.0.0.1:$OUTSIDE"
	)
	for name in worker outside; do
		URL=$(url_of $name)
		[[ $(get /) == body && $(get / -I) == *'Served: 2'* ]]
		[[ $(get /) == body ]]
		verdict_is 304 /304
		[[ $(get / -X POST) == body ]]
		gate_has '.errors == 0' $name
	done
	gate_has '.retried == 0' worker
	gate_has '.retried == 1' outside
}
