/* Event Grid's schemas. To be readable, JSON is written here with ' for ". */
#include "tests/unit/common/http_support.h"

#include "common/core/eventgrid/envelope.h"
#include "common/core/eventgrid/split.h"
#include "common/lib/json/validate.h"

#define GRID "'id':'1', 'subject':'s','eventType':'t','eventTime':'2030-01-02T03:04:05Z'"
#define CLOUD "'specversion':'1.0','id':'1','source':'/s','type':'t'"
#define NOW "'2030-01-02T03:04:05.6780000Z'"

static const struct event_type grid = {.identity.name = "orders", .input_schema = SCHEMA_EVENT_GRID};
static const struct event_type cloud = {.identity.name = "orders", .input_schema = SCHEMA_CLOUD_EVENTS};
static const struct event_type custom = {.identity.name = "orders",
                                         .input_schema = SCHEMA_CUSTOM,
                                         .input_mapping = {[MAPPED_ID] = {"order.number", nullptr},
                                                           [MAPPED_EVENT_TIME] = {"at", nullptr},
                                                           [MAPPED_SUBJECT] = {"path", "/none"}}};
static struct buffer input, output;
static struct grid_split split;
static struct error error;

static void replace_char(struct buffer *text, char from, char to)
{
    for (size_t i = 0; i < text->size; i++)
        if (text->data[i] == from)
            text->data[i] = to;
}

static struct span make_json(const char *text)
{
    buffer_clear(&input);
    buffer_add_text(&input, text);
    replace_char(&input, '\'', '"');
    return buffer_span(&input);
}

static const char *get_output(void)
{
    assert_non_null(json_validate(buffer_span(&output), nullptr).data);
    replace_char(&output, '"', '\'');
    return buffer_text(&output);
}

static const char *convert_event(const struct event_type *type, const char *body, enum schema schema, const char *data)
{
    struct event event = {
        .id = SPAN("e1"), .accepted_ms = 1893553445678, .name = SPAN("ORDERS"), .body = make_json(body)};
    struct grid_data replacement = {SPAN("application/json"), span_of(data)};
    buffer_clear(&output);
    grid_convert(&(struct grid_conversion){type, &event, schema, data ? &replacement : nullptr}, &output);
    return get_output();
}

static void test_an_event_grid_event_is_completed_in_place(void **)
{
    assert_string_equal(convert_event(&grid, "{ " GRID ",'data':1.0\n}", SCHEMA_EVENT_GRID, nullptr),
                        "{ " GRID ",'data':1.0\n,'dataVersion':'','metadataVersion':'1','topic':'/topics/orders'}");
    const char *whole = "{'topic':'x'," GRID ",'metadataVersion':'1','dataVersion':'','data':null }";
    assert_string_equal(convert_event(&grid, whole, SCHEMA_EVENT_GRID, nullptr), whole);
    assert_string_equal(convert_event(&grid, "{'topic':null, " GRID ",'dataVersion':2}", SCHEMA_EVENT_GRID, nullptr),
                        "{" GRID ",'data':null,'dataVersion':'2','metadataVersion':'1','topic':'/topics/orders'}");
}

static void test_an_event_grid_event_becomes_a_cloud_event(void **)
{
    assert_string_equal(
        convert_event(&grid, "{" GRID ",'data':[ 12345678901234567890 ]}", SCHEMA_CLOUD_EVENTS, nullptr),
        "{'specversion':'1.0','id':'1','source':'/topics/orders','type':'t',"
        "'time':'2030-01-02T03:04:05Z','subject':'s','datacontenttype':'application/json',"
        "'data':[ 12345678901234567890 ]}");
}

static void test_a_custom_event_is_mapped(void **)
{
    assert_string_equal(convert_event(&custom, "{'order':{'number':7},'at':'soon'}", SCHEMA_EVENT_GRID, nullptr),
                        "{'id':'7','eventTime':" NOW ",'eventType':'orders','subject':'/none','dataVersion':'',"
                        "'metadataVersion':'1','topic':'/topics/orders','data':{'order':{'number':7},'at':'soon'}}");
    assert_contains(convert_event(&custom, "{'path':'a\\nb'}", SCHEMA_CLOUD_EVENTS, nullptr), "'subject':'a\\nb'");
    assert_contains(convert_event(&custom, "{}", SCHEMA_EVENT_GRID, nullptr),
                    "{'id':'8b5cc4df-7eec-4d32-a781-4eca4af047ae'");
}

static void test_a_cloud_events_time_is_rfc_3339(void **)
{
    static const char *const loose[] = {"{'at':'2030-01-02T03:04:05.5'}", "{'at':'2030-01-02 03:04:05.5Z'}",
                                        "{'at':'2030-01-02T04:04:05.5+0100'}", "{'at':'2030-1-2T3:4:5.5z'}"};
    for (size_t i = 0; i < COUNT_OF(loose); i++)
        assert_contains(convert_event(&custom, loose[i], SCHEMA_CLOUD_EVENTS, nullptr),
                        "'time':'2030-01-02T03:04:05.5000000Z'");
    assert_contains(convert_event(&custom, "{'at':'2030-01-02T03:04:05.123456-07:00'}", SCHEMA_CLOUD_EVENTS, nullptr),
                    "'time':'2030-01-02T03:04:05.123456-07:00'");
}

static void test_new_data_keeps_the_rest(void **)
{
    assert_string_equal(convert_event(&cloud, "{'data_base64':'AA==', " CLOUD ",'ext':1}", SCHEMA_CLOUD_EVENTS, "[2]"),
                        "{" CLOUD ",'ext':1,'datacontenttype':'application/json','data':[2]}");
    assert_contains(convert_event(&grid, "{'data':1," GRID "}", SCHEMA_EVENT_GRID, "[2]"), "{" GRID ",'data':[2],");
}

static void test_any_bytes_give_a_valid_envelope(void **)
{
    assert_contains(convert_event(&grid, "[{}]", SCHEMA_EVENT_GRID, nullptr), "'data':[{}]}");
    assert_contains(convert_event(&custom, "a=\n", SCHEMA_EVENT_GRID, nullptr), "'data':'a=\\n'}");
    assert_contains(convert_event(&custom, "", SCHEMA_EVENT_GRID, nullptr), "'data':null}");
    assert_contains(convert_event(&cloud, "\xff", SCHEMA_CLOUD_EVENTS, nullptr), "'data_base64':'/w=='}");
    assert_contains(convert_event(nullptr, "\xef\xbb\xbf{}", SCHEMA_CLOUD_EVENTS, nullptr),
                    "'type':'ORDERS','time':" NOW ",'data':{}");
}

static enum grid_split_status split_body(enum schema schema, const char *lines, const char *body)
{
    grid_split_free(&split);
    return grid_split_request(&split, schema, parse_headers(lines), make_json(body), &error);
}

static const char *get_element(size_t index)
{
    buffer_clear(&output);
    buffer_add(&output, split.elements[index].body);
    return get_output();
}

static void test_splitting_keeps_bytes_and_finds_keys(void **)
{
    assert_int_equal(split_body(SCHEMA_CUSTOM, "", "[ {'a' : 1.0},\n{} ]"), GRID_ACCEPTED);
    assert_int_equal(split.count, 2);
    assert_string_equal(get_element(0), "{'a' : 1.0}");
    assert_null(split.elements[0].key.data);
    assert_int_equal(split_body(SCHEMA_EVENT_GRID, "", "{" GRID ",'id':'\\u0032'}"), GRID_ACCEPTED);
    assert_string_equal(copy_to_string(split.elements[0].key), "2");
    assert_int_equal(split_body(SCHEMA_CLOUD_EVENTS, "", "[{" CLOUD ",'id':'s1','source':'/'},{" CLOUD "}]"),
                     GRID_ACCEPTED);
    assert_false(span_equals(split.elements[0].key, split.elements[1].key));
}

static void test_one_bad_element_rejects_all(void **)
{
    const struct {
        enum schema schema;
        const char *body, *cause;
    } cases[] = {
        {SCHEMA_CUSTOM, "[{}, 1]", "event 2 does not fit"},
        {SCHEMA_CUSTOM, "[{},]", "not valid JSON"},
        {SCHEMA_EVENT_GRID, "[{" GRID "},{" CLOUD "}]", "\"subject\" is missing"},
        {SCHEMA_EVENT_GRID, "{" GRID ",'id':1}", "\"id\" must be a string"},
        {SCHEMA_EVENT_GRID, "{" GRID ",'eventTime':'2030-13-01T00:00:00Z'}", "\"eventTime\" must be a time"},
        {SCHEMA_CLOUD_EVENTS, "{" CLOUD ",'source':''}", "\"source\" is empty"},
        {SCHEMA_CLOUD_EVENTS, "{" CLOUD ",'specversion':'0.3'}", "\"specversion\" must be"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_int_equal(split_body(cases[i].schema, "", cases[i].body), GRID_MALFORMED);
        assert_contains(error.text, cases[i].cause);
    }
}

static void test_an_array_has_a_limit(void **)
{
    AUTO_BUFFER array = {};
    for (size_t count = 1; count <= GRID_MAX_EVENTS + 1; count++) {
        buffer_add_text(&array, count == 1 ? "[{}]" : ",{}]");
        if (count >= GRID_MAX_EVENTS)
            assert_int_equal(split_body(SCHEMA_CUSTOM, "", buffer_text(&array)), count > 5000 ? 413 : 200);
        array.size--;
    }
}

static void test_a_binary_cloud_event_becomes_structured(void **)
{
#define BINARY "CE-SpecVersion: 1.0\nce-id: 1\nce-source: %2Fs\nce-type: t\nContent-Type: "
    assert_int_equal(split_body(SCHEMA_CLOUD_EVENTS, BINARY "application/json", "[1.0]"), GRID_ACCEPTED);
    assert_string_equal(get_element(0), "{" CLOUD ",'datacontenttype':'application/json','data':[1.0]}");
    assert_int_equal(split_body(SCHEMA_CLOUD_EVENTS, BINARY "image/png", "\x89P"), GRID_ACCEPTED);
    assert_contains(get_element(0), "'data_base64':'iVA='");
    assert_int_equal(split_body(SCHEMA_CLOUD_EVENTS, BINARY "application/json", "{a}"), GRID_MALFORMED);
    assert_int_equal(split_body(SCHEMA_CLOUD_EVENTS, "ce-specversion: 1.0", ""), GRID_MALFORMED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_an_event_grid_event_is_completed_in_place),
        cmocka_unit_test(test_an_event_grid_event_becomes_a_cloud_event),
        cmocka_unit_test(test_a_custom_event_is_mapped),
        cmocka_unit_test(test_a_cloud_events_time_is_rfc_3339),
        cmocka_unit_test(test_new_data_keeps_the_rest),
        cmocka_unit_test(test_any_bytes_give_a_valid_envelope),
        cmocka_unit_test(test_splitting_keeps_bytes_and_finds_keys),
        cmocka_unit_test(test_one_bad_element_rejects_all),
        cmocka_unit_test(test_an_array_has_a_limit),
        cmocka_unit_test(test_a_binary_cloud_event_becomes_structured),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
