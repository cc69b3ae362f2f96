#include "webr-dispatch/registration/yaml_writer.h"

#include <ctype.h>
#include <yaml.h>

#include "common/lib/base/memory.h"

static yaml_scalar_style_t choose_scalar_style(const char *text)
{
    static const char *const typed_words[] = {"true", "false", "null", "yes", "no", "on", "off", "y", "n"};
    if (strchr(text, '\n'))
        return YAML_LITERAL_SCALAR_STYLE;
    bool is_word = isalpha((unsigned char)*text);
    for (size_t i = 0; i < COUNT_OF(typed_words); i++)
        is_word &= !span_equals_any_case(span_of(text), span_of(typed_words[i]));
    return is_word ? YAML_ANY_SCALAR_STYLE : YAML_DOUBLE_QUOTED_SCALAR_STYLE;
}

static int add_scalar(yaml_document_t *document, const char *text, yaml_scalar_style_t style)
{
    return yaml_document_add_scalar(document, nullptr, (const yaml_char_t *)text, -1, style);
}

static int add_node(yaml_document_t *document, json_object *tree)
{
    if (json_object_is_type(tree, json_type_array)) {
        int sequence = yaml_document_add_sequence(document, nullptr, YAML_BLOCK_SEQUENCE_STYLE);
        for (size_t i = 0; i < json_dom_count(tree); i++)
            yaml_document_append_sequence_item(document, sequence, add_node(document, json_dom_get_item(tree, i)));
        return sequence;
    }
    if (json_object_is_type(tree, json_type_object)) {
        int mapping = yaml_document_add_mapping(document, nullptr, YAML_BLOCK_MAPPING_STYLE);
        json_object_object_foreach (tree, name, member) {
            int key = add_scalar(document, name, choose_scalar_style(name));
            yaml_document_append_mapping_pair(document, mapping, key, add_node(document, member));
        }
        return mapping;
    }
    if (json_object_is_type(tree, json_type_string))
        return add_scalar(document, json_object_get_string(tree), choose_scalar_style(json_object_get_string(tree)));
    return add_scalar(document, json_dom_format(tree).data, YAML_PLAIN_SCALAR_STYLE);
}

static int append_output(void *context, unsigned char *bytes, size_t size)
{
    buffer_add(context, (struct span){(const char *)bytes, size});
    return 1;
}

void yaml_writer_add_document(struct buffer *out, json_object *tree)
{
    yaml_document_t document;
    yaml_document_initialize(&document, nullptr, nullptr, nullptr, 1, 1);
    add_node(&document, tree);
    yaml_emitter_t emitter;
    yaml_emitter_initialize(&emitter);
    yaml_emitter_set_output(&emitter, append_output, out);
    yaml_emitter_set_unicode(&emitter, 1);
    yaml_emitter_set_width(&emitter, -1);
    yaml_emitter_dump(&emitter, &document); /* also frees `document` */
    yaml_emitter_close(&emitter);
    yaml_emitter_delete(&emitter);
}
