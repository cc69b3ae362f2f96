/* sas.h: Event Grid's shared access signatures, r=RESOURCE&e=EXPIRY&s=SIGNATURE. A token is valid only if both
 * sas_is_signed_by and sas_permits_request pass. No I/O and no clock. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

/* From aeg-sas-token or Authorization: SharedAccessSignature; absent if there is none. */
struct span sas_get_token(struct span headers);
/* Keys that are not base64 are skipped. */
bool sas_is_signed_by(struct span token, struct string_list keys);
/* Whether `token` has not expired and its resource's path covers `request_path`, which is still percent-encoded. The
 * resource's host is ignored, since a proxy may have changed the request's. */
[[nodiscard]] bool sas_permits_request(struct span token, struct span request_path, int64_t now_ms,
                                       struct error *error);
