"""A LiteLLM proxy's config.yaml, as a policy in which each of its model names still works as `model`."""

from collections.abc import Mapping

from rules.catalog.prices import Catalogue
from rules.engine.document import Document, parse, to_plain
from rules.engine.resolve import resolve
from rules.files.importers import Imported
from rules.files.importers.litellm.config import Config, Reader
from rules.files.importers.litellm.deployments import read_deployments
from rules.files.importers.litellm.groups import Groups
from rules.files.importers.litellm.items import Items
from rules.files.importers.litellm.providers import Providers
from rules.files.importers.litellm.routing import read_routing
from rules.files.importers.litellm.wildcards import expand


def import_litellm(
    data: bytes,
    filename: str,
    catalogue: Catalogue | None = None,
    *,
    environment: Mapping[str, str] | None = None,
    read: Reader | None = None,
) -> Imported:
    """`environment` fills addresses and regions that the file takes from variables. `read` opens included files."""
    config, catalogue = Config(data, filename, environment or {}, read), catalogue or Catalogue([])
    routing = read_routing(config)
    deployments = expand(read_deployments(config), routing.names(), catalogue, config.notes)
    providers = Providers(config, deployments)
    items = Items(providers, catalogue, config.notes)
    document = Document(1)
    Groups(deployments, routing, items, document, config.notes).add_all()
    document.providers = providers.made()
    items.sum_up()
    config.note_unread()
    # Parsed again for the limits on a whole document.
    return Imported(resolve(parse(to_plain(document))), config.notes.lines())
