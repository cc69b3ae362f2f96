/* yaml_writer.h: writes a JSON tree as readable YAML, quoted so that every YAML parser infers the same types. */
#pragma once

#include "common/lib/json/dom.h"

void yaml_writer_add_document(struct buffer *out, json_object *tree);
