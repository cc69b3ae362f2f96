"""A plain AMQP client of one virtual host."""

import contextlib
from dataclasses import dataclass
from urllib.parse import quote

import pika

from .waiting import TIMEOUT_S, wait_until
from .web import Content, encode_body


@dataclass
class Message(Content):
    routing_key: str
    properties: pika.BasicProperties
    body: bytes

    @property
    def headers(self):
        return self.properties.headers or {}


class Vhost:
    def __init__(self, node, name):
        self.node, self.name, self.port = node, name, node.port
        self._path = quote(name, safe="")
        self.uri = self.get_uri_for_port(node.port)

    def get_uri_for_port(self, port, scheme="amqp", host=None):
        """Returns the URI with another `port`, for a relay or for TLS."""
        return f"{scheme}://guest:guest@{host or self.node.host}:{port}/{self._path}"

    def connect(self):
        """Returns a pika connection, for use in `with`."""
        return pika.BlockingConnection(pika.URLParameters(self.uri + "?heartbeat=0&socket_timeout=30&stack_timeout=40"))

    def bind_queue(self, exchange, key="#", queue="observer", exchange_type="topic"):
        """Binds a durable queue and returns its name. With `exchange_type=None` the exchange must exist."""
        with self.connect() as connection:
            channel = connection.channel()
            if exchange_type:
                channel.exchange_declare(exchange, exchange_type, durable=True)
            channel.queue_declare(queue, durable=True)
            channel.queue_bind(queue, exchange, key)
        return queue

    def publish_messages(self, exchange, key, *bodies, **properties):
        """Publishes persistent messages with confirms. `properties` are those of pika.BasicProperties.
        Without confirms, a quorum queue may drop the last messages when the channel closes."""
        with self.connect() as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            for body in bodies:
                channel.basic_publish(exchange, key, encode_body(body),
                                      pika.BasicProperties(delivery_mode=2, **properties))

    def consume_messages(self, queue, count, timeout_s=TIMEOUT_S):
        """Waits for the next `count` messages, and removes them from the queue."""
        messages = []
        with self.connect() as connection:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=min(count, 1000))
            for method, properties, body in channel.consume(queue, inactivity_timeout=timeout_s):
                assert method, f"received {len(messages)} of {count} from {queue}, then none for {timeout_s} s"
                messages.append(Message(method.routing_key, properties, body))
                if len(messages) % 500 == 0 or len(messages) == count:
                    channel.basic_ack(method.delivery_tag, multiple=True)
                if len(messages) == count:
                    return messages

    def get_depth(self, queue):
        """Returns the number of ready messages in `queue`, which excludes unacknowledged ones."""
        with self.connect() as connection:
            return connection.channel().queue_declare(queue, passive=True).method.message_count

    def purge_queue(self, queue):
        with self.connect() as connection:
            connection.channel().queue_purge(queue)

    def delete_queue(self, queue):
        with self.connect() as connection:
            connection.channel().queue_delete(queue)

    @contextlib.contextmanager
    def apply_policy(self, pattern, definition):
        """Applies `definition` to the queues that match the regular expression `pattern`, until the block ends."""
        path = f"/policies/{self._path}/test"
        self.node.call_api("PUT", path, {"pattern": pattern, "definition": definition, "apply-to": "queues"})
        yield
        self.node.call_api("DELETE", path)

    def list_queues(self):
        """Returns the management API's description of each queue, by name."""
        return self._list_resources("queues")

    def list_exchanges(self):
        """Like `list_queues`, for exchanges other than the broker's predeclared ones."""
        return {name: exchange
                for name, exchange in self._list_resources("exchanges").items() if name and not name.startswith("amq.")}

    def _list_resources(self, kind):
        def fetch_list():
            with contextlib.suppress(AssertionError):  # RabbitMQ 3.10 returns 500 while it creates a stream
                return [self.node.call_api("GET", f"/{kind}/{self._path}")]
        return {resource["name"]: resource for resource in wait_until(fetch_list, f"the list of {kind}")[0]}

    def delete(self):
        self.node.call_api("DELETE", f"/vhosts/{self._path}")
