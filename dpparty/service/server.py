"""A serving node: its gRPC server, and the threads that move its releases along."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from fractions import Fraction

import numpy as np

from dpparty.disk import locked
from dpparty.errors import DppartyError, ProtocolError
from dpparty.privacy.noise import add_noise
from dpparty.service import charges, methods, policy, records, run
from dpparty.service.calls import for_log, for_others
from dpparty.service.home import Home
from dpparty.service.ledger import State
from dpparty.service.node import Node
from dpparty.service.transport import listen
from dpparty.service.trust import Party, Role
from dpparty.tables.installed import probe_table

_TICK_SECONDS = 0.5
"""How soon a node notices what the steward's commands wrote. Its own changes wake it at once."""
_RETRY_SECONDS = 1
_WARNING_SECONDS = 24 * 3600

log = logging.getLogger(__name__)


class Server:
    """Holds the home's lock and its port from the start, and answers nothing before `start`."""

    def __init__(self, home: Home, *, simulated: bool = False) -> None:
        self._home = home
        address = home.config.listen
        self._resources = ExitStack()
        try:
            self._resources.enter_context(locked(home.path / "node.lock", wait=False))
        except BlockingIOError:
            raise DppartyError(f"A node is already running on {home.path}.") from None
        home.ledger.check()
        try:
            self._grpc, self.port = listen(str(address), self._certificates, methods.MAX_CALLS)
        except RuntimeError:
            raise DppartyError(
                f"Cannot listen on {address}: the port is taken, or the host is not this machine. "
                f"Change `listen` in {home.path / 'config.toml'}."
            ) from None
        self.node = Node(home, simulated=simulated)
        add_noise(np.zeros(1, np.int64), Fraction(1))  # loads OpenDP before a release waits for it
        self._workers: dict[tuple[str, str], threading.Thread] = {}
        self._compared: set[str] = set()

    def start(self) -> None:
        self._grpc.add_generic_rpc_handlers(methods.handlers(self.node))
        self._review()
        self._grpc.start()
        self._employ_workers()
        for job in (self._keep_house, self._warm_tables):
            threading.Thread(target=job, daemon=True).start()

    def stop(self, grace_seconds: float) -> bool:
        """Start no release, and give a running one time. Says whether none had to be cut off."""
        self.node.stopping.set()
        self.node.announce()
        is_idle = self.node.run_slot.acquire(timeout=grace_seconds)
        self._grpc.stop(None).wait()
        self.node.announce()
        if is_idle:
            self._resources.close()
        return is_idle

    def _certificates(self) -> tuple[str, str]:
        roots = "".join(party.certificate for party in self._home.known_parties())
        return self._home.tls_pem, roots

    def _keep_house(self) -> None:
        trouble, warned = None, None
        while not self.node.stopping.wait(_TICK_SECONDS):
            try:
                self._review()
                self._employ_workers()
                self._work_ahead()
                if warned is None or time.monotonic() - warned > _WARNING_SECONDS:
                    warned = time.monotonic()
                    if warning := self._home.expiry_warning():
                        log.warning(warning)
                trouble = None
            except Exception as error:
                if trouble != (trouble := for_log(error)):
                    log.error(trouble)
            self.node.is_healthy = trouble is None

    def _review(self) -> None:
        """Apply today's policy to what waits, and fail what a crash left running."""
        home, node = self._home, self.node
        with home.ledger.write() as ledger:
            entries = ledger.unsettled()
            for entry in entries:
                policy.review(home, ledger, entry)
                is_live = (live := node.run) is not None and live.id == entry.request.id
                if entry.state is State.RUNNING and not is_live:
                    ledger.move(entry, State.FAILED, f"{home.name} stopped in mid-release.")
            for release_id in node.told.keys() - {entry.request.id for entry in entries}:
                del node.told[release_id]

    def _work_ahead(self) -> None:
        """While idle, make the Paillier randomizers that the next release will use."""
        for peer, modulus in self.node.peer_moduli.copy().items():
            if not self.node.run_slot.locked():
                with suppress(ProtocolError):  # a release would report a malformed key
                    self.node.keys.prepare(modulus if self._home.fingerprint < peer else None)

    def _employ_workers(self) -> None:
        """Two threads for each peer, so that neither a long run nor a dead peer holds up others."""
        for peer in self._home.trust.parties(Role.OWNER):
            for job in (self._exchange_records, run.lead_next):
                key = (peer.fingerprint, job.__name__)
                if key not in self._workers or not self._workers[key].is_alive():
                    worker = threading.Thread(target=self._work, args=(key, job), daemon=True)
                    self._workers[key] = worker
                    worker.start()

    def _exchange_records(self, node: Node, peer: Party) -> None:
        records.sync(node, peer)
        if peer.fingerprint not in self._compared:
            charges.catch_up(node, peer)
            self._compared.add(peer.fingerprint)

    def _work(self, key: tuple[str, str], job: Callable[[Node, Party], None]) -> None:
        home, node = self._home, self.node
        while not node.stopping.is_set():
            changes, pause = node.changes, _TICK_SECONDS
            try:
                peer = home.find(key[0])
                if peer is None or Role.OWNER not in peer.roles:
                    node.obstacles[key] = f"{home.name} no longer trusts the other owner."
                    return
                job(node, peer)
                node.obstacles.pop(key, None)
            except Exception as error:
                if node.obstacles.get(key) != (obstacle := for_others(home, error)):
                    log.warning(for_log(error))
                node.obstacles[key], pause = obstacle, _RETRY_SECONDS
            node.wait(changes, pause)

    def _warm_tables(self) -> None:
        """Start the table engines now, so that the first release need not wait for them."""
        with suppress(Exception):  # a release reports a table that does not open
            for study in self._home.studies.served():
                probe_table(study, self._home.studies.table_folder(study.name))
