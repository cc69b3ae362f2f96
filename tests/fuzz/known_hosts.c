/* For any file content, a key appended to the file is then known, unless the file revokes it. */
#include "tests/fuzz/fuzz.h"

#include "gerouter/gerrit/ssh/known_hosts.h"

#define KEY SPAN("\0\0\0\13ssh-ed25519\0\0\0\0400123456789abcdef0123456789abcdef")

static void run_fuzz_target(struct span input)
{
    const struct host_address address = {"review.example.org", 29418};
    known_hosts_get_key_type(input);
    known_hosts_has_type(input, address, SPAN("ssh-rsa"));
    known_hosts_match_key(input, address, KEY);
    AUTO_BUFFER pinned = {};
    buffer_add(&pinned, input);
    buffer_add_byte(&pinned, '\n');
    known_hosts_add_line(&pinned, address, KEY);
    assert_invariant(known_hosts_match_key(buffer_span(&pinned), address, KEY).status >= HOST_KNOWN);
}
