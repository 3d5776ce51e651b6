"""Objects as `kubectl get -o wide` is sent them."""

_TABLE = {"Accept": "application/json;as=Table;v=v1;g=meta.k8s.io"}


def table_row(api, path):
    """The cells of one object by their headings, without its name and its age."""
    table = api.get(path, headers=_TABLE).ok()
    headings = [column["name"] for column in table["columnDefinitions"]]
    cells = dict(zip(headings, table["rows"][0]["cells"], strict=True))
    return {heading: cell for heading, cell in cells.items() if heading not in ("Name", "Age")}
