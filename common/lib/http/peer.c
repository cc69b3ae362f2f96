#include "common/lib/http/peer.h"

#include "common/lib/base/headers.h"

enum { IPV6_BITS = 128, IPV4_BITS = 32, IPV4_OFFSET = 12 };

/* An IPv4 address is stored in its IPv4-mapped IPv6 form. */
struct address_range {
    struct in6_addr address;
    unsigned bits;
};

static bool read_address(struct span text, struct in6_addr *address)
{
    struct peer_name name = {};
    if (text.size == 0 || text.size >= sizeof name.text)
        return false;
    memcpy(name.text, text.data, text.size);
    *address = (struct in6_addr){.s6_addr = {[10] = 0xff, [11] = 0xff}};
    return inet_pton(AF_INET, name.text, address->s6_addr + IPV4_OFFSET) == 1 ||
           inet_pton(AF_INET6, name.text, address) == 1;
}

static bool read_range(struct span text, struct address_range *range)
{
    struct span address = span_split(&text, '/');
    if (!read_address(address, &range->address))
        return false;
    uint64_t width = memchr(address.data, ':', address.size) ? IPV6_BITS : IPV4_BITS, bits = width;
    if (text.data && (!span_to_unsigned(text, &bits) || bits > width))
        return false;
    range->bits = (unsigned)(IPV6_BITS - width + bits);
    return true;
}

bool peer_check_ranges(const char *ranges, struct error *error)
{
    struct address_range range;
    for (struct span rest = span_of(ranges); rest.size;) {
        struct span text = span_trim(span_split(&rest, ','));
        if (!read_range(text, &range))
            return error_set(error, "trusted proxy \"%.*s\" is neither an address nor a range such as 10.0.0.0/8",
                             SPAN_PRINT(text));
    }
    return true;
}

static bool range_contains(const struct address_range *range, const struct in6_addr *address)
{
    for (unsigned bit = 0; bit < range->bits; bit++)
        if ((range->address.s6_addr[bit / 8] ^ address->s6_addr[bit / 8]) & (0x80 >> bit % 8))
            return false;
    return true;
}

static bool is_trusted(const struct in6_addr *address, const char *ranges)
{
    struct address_range range;
    for (struct span rest = span_of(ranges); rest.size;)
        if (read_range(span_trim(span_split(&rest, ',')), &range) && range_contains(&range, address))
            return true;
    return false;
}

static struct peer_name format_address(const struct in6_addr *address)
{
    struct peer_name name = {};
    if (IN6_IS_ADDR_V4MAPPED(address))
        inet_ntop(AF_INET, address->s6_addr + IPV4_OFFSET, name.text, sizeof name.text);
    else
        inet_ntop(AF_INET6, address, name.text, sizeof name.text);
    return name;
}

struct peer_name peer_format_address(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return format_address(&((const struct sockaddr_in6 *)address)->sin6_addr);
    struct peer_name name = {};
    inet_ntop(AF_INET, &((const struct sockaddr_in *)address)->sin_addr, name.text, sizeof name.text);
    return name;
}

struct peer_name peer_resolve_client(struct peer_name nearest, struct span headers, const char *ranges)
{
    struct in6_addr address;
    if (!ranges || !read_address(span_of(nearest.text), &address) || !is_trusted(&address, ranges))
        return nearest;
    /* Each proxy appends an entry, so the client controls everything before the last untrusted entry. */
    struct peer_name client = nearest;
    bool is_first = true;
    for (struct header header; headers_next(&headers, &header);) {
        if (!span_equals_any_case(header.name, SPAN("X-Forwarded-For")))
            continue;
        for (; header.value.data; is_first = false) {
            if (!read_address(span_trim(span_split(&header.value, ',')), &address))
                client = nearest;
            else if (is_first || !is_trusted(&address, ranges))
                client = format_address(&address);
        }
    }
    return client;
}
