#include "common/lib/document/spelling_suggestion.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

enum { MAX_NAME_SIZE = 200, MIN_SUBSTRING_SIZE = 3 };

static size_t get_min(size_t a, size_t b)
{
    return MIN(a, b);
}

static bool is_same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, substitutions and adjacent transpositions, ignoring letter case. */
static size_t get_edit_distance(const char *a, size_t a_size, const char *b, size_t b_size)
{
    size_t rows[3][MAX_NAME_SIZE + 1] = {};
    for (size_t i = 0; i <= a_size; i++) {
        size_t *row = rows[i % 3];
        const size_t *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (size_t j = 1; j <= b_size; j++) {
            row[j] =
                i ? get_min(get_min(above[j], row[j - 1]) + 1, above[j - 1] + !is_same_letter(a[i - 1], b[j - 1])) : j;
            if (i > 1 && j > 1 && is_same_letter(a[i - 1], b[j - 2]) && is_same_letter(a[i - 2], b[j - 1]))
                row[j] = get_min(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_size % 3][b_size];
}

void spelling_suggestion_add_candidate(struct spelling_suggestion *suggestion, const char *name)
{
    size_t written_size = strlen(suggestion->written), size = strlen(name);
    if (written_size > MAX_NAME_SIZE || size > MAX_NAME_SIZE)
        return;
    size_t distance = get_edit_distance(suggestion->written, written_size, name, size);
    bool is_substring = get_min(written_size, size) >= MIN_SUBSTRING_SIZE &&
                        (strcasestr(name, suggestion->written) || strcasestr(suggestion->written, name));
    if ((is_substring || distance <= 1 + size / 4) && (!suggestion->name || distance < suggestion->distance)) {
        suggestion->name = name;
        suggestion->distance = distance;
    }
}
