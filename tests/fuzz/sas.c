/* The first line is a token, and the rest is the request's path. No input may verify against keys that the fuzzer does
 * not know. */
#include "tests/fuzz/fuzz.h"

#include "common/core/signature/sas.h"

static void run_fuzz_target(struct span input)
{
    struct span token = span_split(&input, '\n');
    struct error error;
    assert_invariant(!sas_is_signed_by(token, (struct string_list){(const char *[]){"c2VjcmV0", "not base64"}, 2}));
    (void)sas_permits_request(token, input.data ? input : SPAN("/"), INT64_C(1800000000000), &error);
}
