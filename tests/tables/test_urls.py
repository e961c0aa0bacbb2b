"""URLs never hold credentials, and an Azure container is not taken for them."""

import pytest
from fsspec.implementations.memory import MemoryFileSystem

from hedgerow.tables import urls


class AzureLike(MemoryFileSystem):
    """Like adlfs, it takes the account from the URL, and finds a single file without its details."""

    @classmethod
    def _strip_protocol(cls, path):
        return "/" + path.removeprefix("abfss://").strip("/")

    @staticmethod
    def _get_kwargs_from_urls(path):
        return {"account": path.partition("@")[2].partition(".")[0]}

    def find(self, path, **options):
        return [self._strip_protocol(path)]


def test_azure_container_is_not_taken_for_credentials(monkeypatch):
    monkeypatch.setattr(urls, "_filesystem_class", lambda protocol: AzureLike)
    monkeypatch.setattr(AzureLike, "store", {})
    url = urls.Url.parse("abfss://lake@shop.dfs.core.windows.net/click.txt")
    url.write_bytes(b"tree")
    assert url.filesystem().storage_options["account"] == "shop"
    assert url.files()[url][0] == 4


@pytest.mark.parametrize(
    "url",
    [
        "abfss://lake:secret@shop.dfs.core.windows.net/in",
        "abfss://lake@shop.dfs.core.windows.net/in?sv=1&sig=secret",
        "s3://secret@shop.dfs.core.windows.net/in",
        "s3://bucket/in?a/b&token=secret",
        "https://example.com/in?secret",
    ],
)
def test_credentials_are_refused_and_not_repeated(url):
    with pytest.raises(ValueError, match="may not hold credentials") as refusal:
        urls.Url.parse(url)
    assert "secret" not in str(refusal.value)
