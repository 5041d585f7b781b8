import pytest

from policies.config.traffic import Upstream
from policies.upstreams import key_headers, upstream_url, without_credentials

AZURE = "https://shop.openai.azure.com"
DEPLOYMENT = "/openai/deployments/d/completions?api-version=1"


@pytest.mark.parametrize(
    ("base_url", "path", "url"),
    [
        ("https://host/v1/", "/models?a=%20", "https://host/v1/models?a=%20"),
        ("http://host:8000", "/models", "http://host:8000/v1/models"),
        ("https://host/api/v4", "/models", "https://host/api/v4/models"),
        (
            "https://me:secret@host/v1?key=ours",
            "/models?key=theirs&a=1",
            "https://host/v1/models?key=ours&a=1",
        ),
        (AZURE, "/responses", f"{AZURE}/openai/v1/responses"),
        (AZURE, DEPLOYMENT, AZURE + DEPLOYMENT),
        (f"{AZURE}/openai/v1", DEPLOYMENT, AZURE + DEPLOYMENT),
        (f"{AZURE}/openai/deployments/d?api-version=1", "/completions", AZURE + DEPLOYMENT),
    ],
)
def test_urls(base_url, path, url):
    assert upstream_url(base_url, path) == url


@pytest.mark.parametrize(
    ("settings", "key", "headers"),
    [
        ({"base_url": "https://api.openai.com/v1"}, "k", {"authorization": "Bearer k"}),
        ({"base_url": "https://api.openai.com/v1"}, None, {}),
        ({"base_url": "https://api.anthropic.com"}, "k", {"x-api-key": "k"}),
        ({"base_url": AZURE}, "k", {"api-key": "k"}),
        ({"base_url": AZURE, "key_header": "authorization"}, "k", {"authorization": "Bearer k"}),
        ({"base_url": "http://a:b%40@host"}, None, {"authorization": "Basic YTpiQA=="}),
    ],
)
def test_each_service_gets_its_key_where_it_looks(settings, key, headers):
    assert key_headers(Upstream(**settings), "/models", key) == headers


def test_a_query_loses_its_credentials_only():
    assert (
        without_credentials("/a?api-version=1&API%5FKEY=x&access_token=x&sig=x&beta")
        == "/a?api-version=1&beta"
    )
    assert without_credentials("/a?key=x") == "/a"
