/* routes.h: the handlers of the ingest listener's routes. Each is in the file that its prefix names. */
#pragma once

#include "gerouter/http/ingest_request.h"

/* POST /inbox[/v4]/EVENT/PUBLISHER */
void inbox_routes_publish(struct ingest_request *request);
/* Records the publisher and event in the path, for a refusal made by the HTTP server. */
void inbox_routes_identify(struct ingest_request *request);
/* POST /login */
void inbox_routes_log_in(struct ingest_request *request);

void topic_routes_handle_request(struct ingest_request *request);

/* POST /topics/TOPIC/eventsubscriptions/NAME:ACTION */
void pull_routes_handle_request(struct ingest_request *request, struct span topic, struct span name,
                                struct span action);

/* POST /callback/TOKEN: the result of a QUEUE job. */
void token_routes_handle_callback(struct ingest_request *request);
/* GET /validate/TOKEN: Event Grid's manual handshake. */
void token_routes_handle_validation(struct ingest_request *request);

void health_routes_get_liveness(struct ingest_request *request);
/* Responds 200 while events can be accepted, with or without the broker. */
void health_routes_get_health(struct ingest_request *request);
/* The port may face the internet, so a non-local client must log in with an account of the admin listener. */
void health_routes_get_metrics(struct ingest_request *request);
