"""Prometheus metrics and the health check. Both show public values only."""

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse as Health

from dpparty.errors import DppartyError, InputError
from dpparty.service import identity, policy
from dpparty.service.calls import Unreachable, calling
from dpparty.service.config import Address
from dpparty.service.home import Home
from dpparty.service.ledger import State
from dpparty.service.trust import Party, Role

if TYPE_CHECKING:
    from dpparty.service.node import Node


def answer_check(node: "Node", caller: Party, _: object) -> Iterator[Health]:
    is_serving = node.is_healthy and not node.stopping.is_set()
    yield Health(status=Health.SERVING if is_serving else Health.NOT_SERVING)


def answer_watch(node: "Node", caller: Party, request: object) -> Iterator[Health]:
    """The status each second: a send is how the node learns that the caller has gone."""
    while node.home.find(caller.fingerprint):
        yield from answer_check(node, caller, request)
        time.sleep(1)


def check_health(home: Home) -> None:
    """Raise unless this home's own node answers and is fit to serve."""
    home.require_owner()
    try:
        with calling(home, home.myself) as connection:
            check = health_pb2_grpc.HealthStub(connection).Check
            answer = check(health_pb2.HealthCheckRequest(), timeout=5)
    except Unreachable as error:
        raise DppartyError(str(error)) from None
    if answer.status != Health.SERVING:
        raise DppartyError(f"The node of {home.name} answers, but is not serving. Read its log.")


def serve_metrics(node: "Node", address: Address) -> None:
    try:
        from prometheus_client import CollectorRegistry, Metric, start_http_server
        from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
    except ImportError:
        raise InputError(
            "Metrics need the metrics extra. "
            "Install it from dpparty's source folder: pip install '.[metrics]'"
        ) from None

    class Collector:
        def collect(self) -> Iterator[Metric]:
            home = node.home
            with home.ledger.read() as ledger:
                spent, left = ledger.spent(), policy.left(home, ledger)
                states, on_hold = ledger.count_by_state(), ledger.on_hold()
            stuck = {peer for peer, _ in node.obstacles.copy() if home.trusts(peer, Role.OWNER)}
            expires = identity.expiry(home.tls_pem).timestamp()
            for name, meaning, value in (
                ("epsilon_spent", "The budget that is spent.", spent),
                ("epsilon_left", "The budget that is left.", left),
                ("on_hold", "1 from a restore until it is confirmed.", on_hold),
                ("peers_in_trouble", "Owners with which the last try failed.", len(stuck)),
                ("certificate_expiry_timestamp_seconds", "When the TLS certificate ends.", expires),
            ):
                yield GaugeMetricFamily(f"dpparty_{name}", meaning, float(value))
            releases = GaugeMetricFamily("dpparty_releases", "Releases by state.", labels=["state"])
            for state in State:
                releases.add_metric([state], states.get(state, 0))
            yield releases
            for name in ("bytes", "round_trips"):
                meaning = "With other owners, since the node started."
                yield CounterMetricFamily(f"dpparty_peer_{name}", meaning, node.traffic[name])

    # A registry of our own: the default one reports memory and CPU time, which follow the rows.
    registry = CollectorRegistry()
    registry.register(Collector())
    try:
        start_http_server(address.port, address.host.strip("[]"), registry)
    except OSError as error:
        raise DppartyError(f"Cannot serve metrics on {address}: {error.strerror}.") from None
