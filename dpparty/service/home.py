"""A party's folder: its keys, whom it trusts and, for an owner, its policy, ledger and studies."""

from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives.serialization import load_pem_private_key

from dpparty.crypto import signing
from dpparty.disk import locked, write_file
from dpparty.errors import InputError
from dpparty.service import identity
from dpparty.service.config import Config, config_text, read_config
from dpparty.service.ledger import Ledger
from dpparty.service.studies import Studies
from dpparty.service.trust import Party, Role, TrustList
from dpparty.study.files import read_text

CONFIG = "config.toml"
ROOT = "identity.crt"
ROOT_KEY = "identity.key"
TLS = "tls.pem"
TRUST = "trusted.json"
LEDGER = "ledger.db"
STUDIES = "studies"


class Home:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        if not (self.path / CONFIG).is_file():
            raise InputError(
                f"{self.path} is not a dpparty home. Check --home, or make one with `dpparty init`."
            )
        self.is_owner = read_config(self.path / CONFIG) is not None
        try:  # in one spelling, since both owners write it into release.json
            root = signing.load_certificate(read_text(self.path / ROOT))
        except InputError:
            raise InputError(
                f"{self.path / ROOT} is missing or damaged. Move it away and run `dpparty restore`."
            ) from None
        self.certificate = identity.certificate_pem(root)
        self.name = signing.party_name(self.certificate)
        self.fingerprint = signing.fingerprint(self.certificate)
        self.trust = TrustList(self.path / TRUST)

    @classmethod
    def create(cls, path: Path, name: str, config: Config | None) -> "Home":
        """An owner's home or, without `config`, a coordinator's."""
        key, root = identity.make_root(name)
        path = path.expanduser()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        with locked(path):
            for file in (CONFIG, ROOT, ROOT_KEY, TLS, TRUST, LEDGER):
                if (path / file).exists():
                    raise InputError(
                        f"{path} already has a {file}, and init never overwrites. "
                        "Choose another --home."
                    )
            write_file(path / ROOT_KEY, identity.key_pem(key).encode())
            write_file(path / ROOT, root.encode(), public=True)
            write_file(path / TLS, identity.make_tls_pem(key, root).encode())
            TrustList(path / TRUST).save([])
            if config:
                Ledger.create(path / LEDGER, on_hold=False)
            write_file(path / CONFIG, config_text(config).encode())
        return cls(path)

    @property
    def config(self) -> Config:
        """As the file is now."""
        if config := read_config(self.path / CONFIG):
            return config
        raise InputError(f"{self.path} is a coordinator's home, and this needs an owner's.")

    def require_owner(self) -> None:
        _ = self.config  # it raises at a coordinator

    @cached_property
    def ledger(self) -> Ledger:
        self.require_owner()
        return Ledger(self.path / LEDGER)

    @cached_property
    def studies(self) -> Studies:
        self.require_owner()
        return Studies(self.path / STUDIES)

    @cached_property
    def key(self) -> signing.PrivateKey:
        try:
            key = load_pem_private_key((self.path / ROOT_KEY).read_bytes(), None)
        except (ValueError, TypeError):
            key = None
        if not isinstance(key, signing.PrivateKey):
            raise InputError(
                f"{self.path / ROOT_KEY} is damaged. Move it away and run `dpparty restore`."
            )
        return key

    @property
    def tls_pem(self) -> str:
        return read_text(self.path / TLS)

    @property
    def myself(self) -> Party:
        """A steward may ask its own node what a coordinator may."""
        address = str(self.config.listen.from_this_machine()) if self.is_owner else None
        return Party(self.certificate, (Role.COORDINATOR,), address)

    def known_parties(self) -> list[Party]:
        return [self.myself, *self.trust.parties()]

    def owners(self) -> list[Party]:
        return [self.myself] * self.is_owner + self.trust.parties(Role.OWNER)

    def find(self, fingerprint: str) -> Party | None:
        return next((p for p in self.known_parties() if p.fingerprint == fingerprint), None)

    def name_of(self, fingerprint: str) -> str:
        party = self.find(fingerprint)
        return party.name if party else f"key {fingerprint[:16]}"

    def trusts(self, fingerprint: str, role: Role) -> bool:
        party = self.find(fingerprint)
        return party is not None and role in party.roles

    def renew(self, days: int = identity.TLS_DAYS) -> None:
        pem = identity.make_tls_pem(self.key, self.certificate, days)
        write_file(self.path / TLS, pem.encode())

    def expiry_warning(self) -> str | None:
        days = identity.days_left(self.tls_pem)
        if days > identity.WARNING_DAYS:
            return None
        return (
            f"The TLS certificate of {self.name} {'expired' if days < 0 else 'expires'} on "
            f"{identity.expiry(self.tls_pem):%Y-%m-%d}. Run `dpparty renew`."
        )
