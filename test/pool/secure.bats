#!/usr/bin/env bats
# A pool as a careful site runs it: IDTOKENS, encryption, the shared port, and on each host a
# firewall that opens only that port and LOWPORT to HIGHPORT.

load helpers

raise_firewall() { # HOST
    on "$1" nft -f - <<'RULES'
table inet site {
    chain input {
        type filter hook input priority 0; policy drop;
        iif lo accept
        ct state established,related accept
        tcp dport { 9618, 20000-24999 } accept
        udp dport { 9618, 20000-24999 } accept
    }
}
RULES
}

setup_file() {
    can_have_pool || return 0
    local host
    pool_boot
    pool_install
    pool_config all 'SEC_DEFAULT_AUTHENTICATION_METHODS = FS, IDTOKENS' 'TRUST_DOMAIN = pool.test' \
        SEC_DEFAULT_{AUTHENTICATION,ENCRYPTION,INTEGRITY}' = REQUIRED' \
        ALLOW_{DAEMON,NEGOTIATOR}' = condor@*' 'ALLOW_ADMINISTRATOR = root@* condor@*' \
        'USE_SHARED_PORT = true' 'LOWPORT = 20000' 'HIGHPORT = 24999'
    pool_config access 'include : /usr/share/htmpirun/htmpirun.conf'
    head -c 64 /dev/urandom | install -D -m 600 /dev/stdin "$(pool root ap)/etc/condor/passwords.d/POOL"
    for host in $(hosts); do
        on ap condor_token_create -identity condor@pool.test |
            install -D -m 600 /dev/stdin "$(pool root "$host")/etc/condor/tokens.d/pool"
        raise_firewall "$host"
    done
    pool_start
}

@test "the pool is as it is meant to be" {
    on ep1 condor_ping -verbose -type collector DAEMON >session
    assert_has session 'Authenticated using: +IDTOKENS'
    assert_has session 'Encryption: +AES'
    assert_has <(on ap condor_status ep1.pool.test -af MyAddress) ':9618\?.*sock='
}

@test "a script's steps and files cross the firewall with no option, however ranks are started" {
    program exchange
    cat >steps.sh <<'SCRIPT'
set -e
head -c 3000000 /dev/urandom >made
htmpirun --launch mpirun ./exchange
htmpirun --launch direct ./exchange
htmpirun --mpi none sh -c 'echo "$MASTER_PORT $(wc -c <made)" >"rank.$HTMPI_RANK"'
cat rank.1
SCRIPT
    transfer steps.sh
    run_job 'arguments = --script steps.sh' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has out.0 '^2[0-4][0-9]{3} 3000000$'
    assert_no_leftovers
}

@test "the range for incoming calls wins over the one for both ways" {
    pool_config execute 'IN_LOWPORT = 23000' 'IN_HIGHPORT = 23999' 'LOWPORT = 30000' 'HIGHPORT = 34999'
    run_job 'arguments = --mpi none printenv MASTER_PORT' "$(nodes_on ep1 ep2)"
    assert_exit 0
    assert_has out.0 '^23[0-9]{3}$'
}

@test "--port-range wins over both, and where it is shut the message blames the firewall in time" {
    run_job 'arguments = --port-range 40000-40099 --start-timeout 40 --mpi none true' "$(nodes_on ep1 ep2)"
    assert_exit 125
    assert_has err.0 'node 1 .*cannot reach node 0 on port 400[0-9]{2} .*firewall'
}
