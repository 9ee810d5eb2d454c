from tests.service.conftest import make_cluster  # noqa: F401
from tests.tables.conftest import postgres_url  # noqa: F401
