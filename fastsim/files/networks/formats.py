"""The formats that are made for networks: GraphML, GEXF, GML, Pajek and UCINET's DL. Anything else is a table."""

import io
import re
from dataclasses import replace
from typing import Any
from xml.etree import ElementTree

from fastsim.errors import InputError, printable, quoted
from fastsim.files.networks.cells import counted
from fastsim.files.networks.matrices import Matrix, matrix_network
from fastsim.files.networks.tables import table_network, words_of
from fastsim.files.networks.tie_file import Cells, Network, Tie, TieFile, weighted

_GML = re.compile(r"^\s*graph\s*\[", re.MULTILINE)
_ADJACENT = re.compile(r"(?m)^[^#\n].*([ ,;\t])\d+\n.+\1\{.*\}$")
_ADJACENCY = "networkx's multiline adjacency list"


def parse_network(file: TieFile) -> Network:
    start = file.text[:5000]
    if xml := re.search(r"<(graphml|gexf)\b", start):
        return _read_by_networkx(file, "GraphML" if xml[1] == "graphml" else "GEXF")
    if _GML.search(start):
        return _read_by_networkx(file, "GML")
    if _ADJACENT.search(start):
        return _read_by_networkx(file, _ADJACENCY)
    if re.search(r"(?im)^[ \t]*\*vertices\b", file.text):
        return _pajek(file)
    if re.match(r"(?i)\s*dl[\s,]+(n|nr|nm|format)\b", start):
        return _ucinet(file)
    if re.match(r'\s*(\[\s*)?(\{\s*"|\[)|\s*<[?!h]|\s*(di)?graph\b.*\{', start):
        raise file.error(
            "this format is not read. Save the network as GraphML, or as CSV with the columns from and to."
        )
    return table_network(file)


def _graph(file: TieFile, form: str) -> Any:
    import networkx as nx

    if form == _ADJACENCY and (found := _ADJACENT.search(file.text)):
        # networkx would drop a weight that is written as np.float64(2.0).
        lines = re.sub(r"\bnp\.\w+\(([^()]*)\)", r"\1", file.text).split("\n")
        return nx.parse_multiline_adjlist(iter(lines), delimiter=found[1], create_using=nx.MultiDiGraph)
    if form == "GML":
        if (bare := re.sub(r'"[^"]*"', "", file.text)).count("[") > bare.count("]"):
            raise file.error("a [ is not closed, so the file may be cut short. If it is whole, add a last line with ].")
        # Without the flag, networkx refuses a pair that has a tie in each of two layers.
        return nx.parse_gml(_GML.sub(r"\g<0> multigraph 1 ", file.text, count=1), label=None)
    if "<!ENTITY" in file.text:
        raise file.error(f"this XML defines entities, which {form} does not need. Remove them.")
    root = ElementTree.fromstring(file.text.lstrip())
    graphs = root.findall("{*}graph")
    kept = file.pick("graph", counted(len(graphs)), can_pool=False)
    root[:] = [child for child in root if child not in graphs or graphs.index(child) in kept]
    return (nx.read_graphml if form == "GraphML" else nx.read_gexf)(io.BytesIO(ElementTree.tostring(root)))


def _read_by_networkx(file: TieFile, form: str) -> Network:
    import networkx as nx

    try:
        graph = _graph(file, form)
    except InputError:
        raise
    except ElementTree.ParseError as error:
        raise file.error(f"this XML is broken ({error.msg.split(':')[0]}).", error.position[0]) from None
    except (nx.NetworkXError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise file.error(f"this is not valid {form} ({printable(str(error))[:200]}).") from None
    labelled = (
        {node: str(name) for node, name in nx.get_node_attributes(graph, key).items()} for key in ("name", "label")
    )
    names = next((own for own in labelled if len(set(own.values())) == len(graph)), {node: str(node) for node in graph})
    edges, defaults = list(graph.edges(data=True)), graph.graph.get("edge_default", {})
    keys = dict.fromkeys([*defaults, *(key for *_, data in edges for key in data)])
    usual = {"weight": 1} if form == "GEXF" else {}  # Gephi leaves out a weight of 1
    others = {key: [str((usual | defaults | data).get(key, "")) for *_, data in edges] for key in keys}
    ties = [Tie(0, names[i], names[j]) for i, j, _ in edges]
    is_directed = None if form == _ADJACENCY else graph.is_directed()
    return weighted(file, Network(form, ties, others, list(names.values()), is_directed))


def _pajek(file: TieFile) -> Network:
    """networkx takes the *Edges after *Arcs for arcs, skips *Arcslist, and fails at an apostrophe."""
    networks: list[list[list[Cells]]] = []
    sections: list[list[Cells]] = [[]]
    heading = ""
    for n, words in enumerate(map(words_of, file.text.split("\n")), 1):
        if words and words[0].startswith("*"):
            before, heading = heading, words[0].lower()
            if heading == "*vertices" and before not in ("*partition", "*vector", "*permutation"):
                networks.append(sections := [])
            elif heading in ("*network", "*partition", "*vector", "*permutation"):
                sections = []  # what follows belongs to no network, up to the next one's vertices
            sections.append([])
        if words and not words[0].startswith("%"):
            sections[-1].append((n, words))
    if not networks:
        raise file.error("this Pajek file has no network.")
    ((line, (_, *count)), *vertices), *sections = networks[file.pick_one("network", len(networks))]
    if not re.fullmatch(r"[0-9]{1,4}", " ".join(count)):
        raise file.error("a Pajek network starts with *Vertices and one number, below 10,000.", line)
    names, lines = {number: number for number in counted(int(count[0]))}, dict[str, int]()
    for line, (number, *label) in vertices:
        if number not in names or lines.setdefault(number, line) != line:
            raise file.error(
                f"the vertices are numbered from 1 to {count[0]}, each once. This is {quoted(number)}.", line
            )
        names[number] = label[0] if label else number
    ties, relations = list[Tie](), list[str]()
    for (line, (heading, *tag)), *rows in sections:
        kind, relation = heading.lower(), "".join(re.findall(r"^: ?(\d+)", " ".join(tag))) or "1"
        if kind not in ("*arcs", "*edges", "*arcslist", "*edgeslist", "*matrix"):
            raise file.error(f"{quoted(heading)} is not read. Save the network with *Arcs or *Edges.", line)
        if kind == "*matrix" and len(rows) != len(names):
            raise file.error(f"this matrix has {len(rows)} rows, and there are {len(names)} vertices.", line)
        for at, (line, words) in enumerate(rows):
            if kind == "*matrix":
                file.check_width((line, words), len(names), len(names))
                found = [(str(at + 1), j, cell) for j, cell in zip(names, words, strict=False) if cell.strip("0.")]
            elif kind.endswith("list"):
                found = [(words[0], j, "1") for j in words[1:]]
            else:
                found = [(words[0], "".join(words[1:2]), "".join(words[2:3]) or "1")]
            if not all(i in names and j in names for i, j, _ in found):
                raise file.error(f"a tie is two vertex numbers from 1 to {count[0]}, and a weight.", line)
            found += [(j, i, weight) for i, j, weight in found if kind.startswith("*edges")]
            ties += [Tie(line, names[i], names[j], weight) for i, j, weight in found]
            relations += [relation] * len(found)
    others = {"weight": [tie.weight for tie in ties], "relation": relations}
    network = Network("a Pajek network, whose *Edges go both ways", ties, others, list(names.values()), True)
    return weighted(replace(file, weight="weight"), network)


def _ucinet(file: TieFile) -> Network:
    head, *data = re.split(r"(?i)\bdata\s*:", file.text, maxsplit=1)
    settings = dict(re.findall(r"\b(n|format|diagonal)\s*=?\s*(\w+)", head.lower()))
    layout, first_line = settings.get("format", "fullmatrix"), head.count("\n") + 2
    columns = {"fullmatrix": ["matrix"], "edgelist1": ["from", "to", "weight"], "nodelist1": ["from", "to..."]}
    is_read = layout in columns and settings.get("diagonal") != "absent"
    if not (is_read and data and settings.get("n", "").isdecimal()):
        raise file.error("of UCINET's DL, a fullmatrix, an edgelist1 or a nodelist1 is read, with N= and DATA:.")
    size = int(settings["n"][:9])
    listed = re.search(r"(?ims)^\s*(?:row )?labels\s*:(.*?)(?=^[a-z ]+labels\s*:|\Z)", head)
    labels = words_of(re.sub(r',(?=(?:[^"]*"[^"]*")*[^"]*$)', " ", listed[1][:100_000])) if listed else []
    if len(labels) not in (0, size) or not 0 < size < 10_000:
        raise file.error(f"N is {size:,}, and there are {len(labels):,} labels.")
    is_embedded = bool(re.search(r"(?i)labels\s*(=\s*)?embedded", head))
    names = dict(zip(counted(size), labels or counted(size), strict=True))
    if layout == "fullmatrix" and not is_embedded:  # its rows may be wrapped
        lines = enumerate(data[0].replace(",", " ").split("\n"), first_line - 1)
        cells = [(n, cell) for n, line in lines for cell in line.split()]
        if not cells or len(cells) % size**2:
            raise file.error(f"there are {len(cells):,} values, which is no matrix of {size} students.")
        rows = [(cells[at][0], [cell for _, cell in cells[at : at + size]]) for at in range(0, len(cells), size)]
        return matrix_network(file, Matrix(list(names.values()), list(names.values()), rows, bool(labels)), " ")
    network = table_network(replace(file, columns=columns[layout]), first_line)._replace(is_directed=True)
    if is_embedded:
        return network._replace(nodes=labels or network.nodes)
    ties = [Tie(line, names.get(i, i), names.get(j, j), weight) for line, i, j, weight in network.ties]
    return network._replace(ties=ties, nodes=list(names.values()))
