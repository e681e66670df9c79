"""Reference descriptions: a third party's text about an organization."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

from sociolab.linking.networks.client import Client, ServiceError

logger = logging.getLogger(__name__)


class Reference(NamedTuple):
    """A description (``text``), its attribution (``credit``) and the official ``domain``; all optional."""

    text: str = ""
    credit: str = ""
    domain: str = ""


class Source(Client, ABC):
    """Base class for a service that describes organizations. It takes the parameters of `Client`."""

    @abstractmethod
    def fetch_reference(self, organization: str) -> Reference:
        """Return the service's description of ``organization``."""


def find_reference(organization: str, sources: Iterable[Source]) -> Reference:
    """Return the first description of an organization that a source has, or an empty `Reference`.

    Parameters
    ----------
    organization : str
        The organization's name.
    sources : iterable of Source
        The services to query, in order. One that fails is logged and skipped.
    """
    for source in sources:
        try:
            if (reference := source.fetch_reference(organization)).text:
                return reference
        except ServiceError as error:
            logger.warning("%s", error)
    return Reference()
