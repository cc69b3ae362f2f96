#include "common/core/signature/secret.h"

#include <ctype.h>

#include "common/lib/base/crypto.h"

bool secret_decode(struct buffer *key, struct span text)
{
    while (span_ends_with(text, SPAN("=")))
        text.size--;
    AUTO_BUFFER standard = {};
    bool is_base64 = text.size % 4 != 1;
    for (size_t i = 0; i < text.size; i++) {
        char digit = (char)(text.data[i] == '-' ? '+' : text.data[i] == '_' ? '/' : text.data[i]);
        is_base64 &= isalnum((unsigned char)digit) || digit == '+' || digit == '/';
        buffer_add_byte(&standard, digit);
    }
    while (standard.size % 4 != 0)
        buffer_add_byte(&standard, '=');
    buffer_clear(key);
    is_base64 = is_base64 && crypto_decode_base64(key, buffer_span(&standard));
    return is_base64 && key->size > 0;
}
