from contextlib import ExitStack

import pytest

from tests.cluster import Cluster


@pytest.fixture
def make_cluster(tmp_path):
    """Makes one `Cluster`, and checks at the end that nothing was read unpaid or twice."""
    with ExitStack() as stack:
        made = []

        def make(**options):
            made.append(stack.enter_context(Cluster(tmp_path, **options)))
            return made[0]

        yield make
        for cluster in made:
            for owner in cluster.owners:
                print(f"--- {owner.name}\n{owner.node and owner.node.stderr}")
            assert set(cluster.draws().values()) <= {1}


@pytest.fixture
def cluster(make_cluster):
    return make_cluster().serve()
