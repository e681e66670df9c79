"""Wikipedia's page summaries, from ``v1/summary_new.yaml`` of wikimedia/restbase."""

import os

lazy from anyascii import anyascii

from sociolab.linking.networks.client import ServiceError, get_text
from sociolab.linking.networks.reference import Reference, Source


class Wikipedia(Source):
    """The summary of the article with the organization's name. See `Client` for the parameters."""

    name = "Wikipedia"
    default_url = "https://en.wikipedia.org"

    def __init__(self, base_url: str | None = None, *, refresh: bool = False) -> None:
        super().__init__(base_url, refresh=refresh)
        if contact := " ".join(anyascii(os.environ.get("SOCIOLAB_CONTACT", "")).split()):
            self._session.headers["User-Agent"] = f"sociolab ({contact})"  # Wikimedia's policy requests it.

    def fetch_reference(self, organization: str) -> Reference:
        title = "_".join(organization.split())
        try:
            body = self.fetch_json("/api/rest_v1/page/summary/{}", {}, lambda body: body, title)
        except ServiceError as error:
            if error.status == 404:
                return Reference()
            raise
        extract = get_text(body, "extract") if get_text(body, "type") == "standard" else ""
        credit = filter(None, ["Wikipedia (CC BY-SA)", get_text(body, "content_urls", "desktop", "page")])
        return Reference(extract, ", ".join(credit)) if extract else Reference()
