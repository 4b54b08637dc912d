from tests.cost_apis import provider  # noqa: F401 (a fixture)
