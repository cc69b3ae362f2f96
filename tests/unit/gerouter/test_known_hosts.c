#include "tests/unit/unit.h"

#include "gerouter/gerrit/ssh/known_hosts.h"

#define KEY SPAN("\0\0\0\013ssh-ed25519key")
#define MATCHING_KEY " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5a2V5"
#define OTHER_KEY " ssh-ed25519 AAAAC3NzaC1lZDI1NTE5bm90"
#define RSA " ssh-rsa AAAAB3NzaC1yc2FrZXk="
#define HOST "[review.test]:29418"

static const struct host_address ADDRESS = {"Review.Test", 29418};

TEST(each_kind_of_line_is_read_as_openssh_reads_it)
{
    static const struct {
        const char *text;
        struct host_match finding;
    } cases[] = {
        {"", {HOST_UNKNOWN, 0}},
        {HOST MATCHING_KEY, {HOST_KNOWN, 1}},
        {"\xef\xbb\xbf" HOST MATCHING_KEY " a comment\r\n", {HOST_KNOWN, 1}},
        {"# note\n\nrubbish\n" HOST " ssh-ed25519 !!\n \t[REVIEW.test]:29418\t" MATCHING_KEY "\r\n", {HOST_KNOWN, 5}},
        {"#" HOST MATCHING_KEY, {HOST_UNKNOWN, 0}},
        {"other,[*.t?st]:*" MATCHING_KEY, {HOST_KNOWN, 1}},
        {"[*]:29418,!" HOST MATCHING_KEY, {HOST_UNKNOWN, 0}},
        {"[review.test]:2941" MATCHING_KEY, {HOST_UNKNOWN, 0}},
        {"|1|SALTSALTSALTSALTSALTSALTSAI=|mVXfvv6S0WVnDUC4+LWm7sWkEjM=" MATCHING_KEY, {HOST_KNOWN, 1}},
        {"|1|SALTSALTSALTSALTSALTSALTSAI=|AAAA" MATCHING_KEY, {HOST_UNKNOWN, 0}},
        {HOST OTHER_KEY, {HOST_CHANGED, 1}},
        {HOST OTHER_KEY "\n" HOST MATCHING_KEY, {HOST_KNOWN, 2}},
        {HOST RSA, {HOST_HAS_OTHER_TYPE, 1}},
        {HOST " ssh-rsa AAAAC3NzaC1lZDI1NTE5a2V5", {HOST_UNKNOWN, 0}},
        {"review.test" MATCHING_KEY, {HOST_KNOWN, 1}},
        {"review.test" OTHER_KEY, {HOST_UNKNOWN, 0}},
        {"review.test" MATCHING_KEY "\n" HOST OTHER_KEY, {HOST_CHANGED, 2}},
        {HOST MATCHING_KEY "\n@revoked *" MATCHING_KEY, {HOST_REVOKED, 2}},
        {"@revoked review.test" MATCHING_KEY "\n" HOST MATCHING_KEY, {HOST_REVOKED, 1}},
        {"@revoked *" OTHER_KEY, {HOST_UNKNOWN, 0}},
        {"@cert-authority *" MATCHING_KEY, {HOST_HAS_AUTHORITY, 1}},
        {"@unheard-of *" MATCHING_KEY, {HOST_UNKNOWN, 0}},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host_match finding = known_hosts_match_key(span_of(cases[i].text), ADDRESS, KEY);
        if (finding.status != cases[i].finding.status || finding.line != cases[i].finding.line)
            fail_msg("%s gave verdict %d at line %zu", cases[i].text, finding.status, finding.line);
    }
}

TEST(only_plain_lines_for_the_port_count_as_types_on_file)
{
    struct span text =
        SPAN(HOST RSA "\nreview.test" MATCHING_KEY "\n@revoked *" MATCHING_KEY "\n@cert-authority *" MATCHING_KEY);
    assert_true(known_hosts_has_type(text, ADDRESS, SPAN("ssh-rsa")));
    assert_false(known_hosts_has_type(text, ADDRESS, SPAN("ssh-ed25519")));
}

TEST(a_pin_names_the_port_unless_it_is_22)
{
    AUTO_BUFFER out = {};
    known_hosts_add_line(&out, ADDRESS, KEY);
    known_hosts_add_line(&out, (struct host_address){"::1", 22}, KEY);
    assert_string_equal(buffer_text(&out), HOST MATCHING_KEY "\n::1" MATCHING_KEY "\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_kind_of_line_is_read_as_openssh_reads_it),
        cmocka_unit_test(only_plain_lines_for_the_port_count_as_types_on_file),
        cmocka_unit_test(a_pin_names_the_port_unless_it_is_22),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
