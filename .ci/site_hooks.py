"""MkDocs hooks that let the pages read well both in the repository and on the site."""

import re
from pathlib import Path

from mkdocs.structure.files import File

ROOT = Path(__file__).parents[1]
OUTSIDE = {
    "README.md": "index.md",
    "CHANGELOG.md": "CHANGELOG.md",
    "CONTRIBUTING.md": "CONTRIBUTING.md",
}
"""The site's pages that lie outside docs/, and their names in it."""


def on_files(files, config):
    for name, page in OUTSIDE.items():
        text = (ROOT / name).read_text().replace("](docs/", "](")
        files.append(File.generated(config, page, content=text))
    for path in ROOT.glob("examples/*.py"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    listed = re.findall(r"[\w/-]+\.md", str(config.nav))
    pages = sorted(file.src_uri for file in files.documentation_pages())
    if others := [page for page in pages if page not in listed]:
        config.nav.append({"More": others})
    return files


def on_page_markdown(markdown, **_):
    """Points the links that leave docs/ at the site's copies of their files."""
    return re.sub(
        r"\]\(((?:\.\./)*)\.\./(examples/|[A-Z]+\.md)",
        lambda link: f"]({link[1]}{OUTSIDE.get(link[2], link[2])}",
        markdown,
    )
