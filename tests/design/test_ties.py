import logging

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsim
from fastsim.design.rosters import read_class_list
from fastsim.design.ties import TieOptions
from tests.files.test_workbooks import workbook

TIES = {(0, 1): 0.5, (0, 2): 1.0, (1, 0): 0.5, (2, 1): 0.5, (3, 0): 1.0}
GRAPH = nx.DiGraph([("abcd"[i], "abcd"[j], {"weight": 2 * tie}) for (i, j), tie in TIES.items()])
ALL_PAIRS = "".join(f"{i},{j},{2 * TIES.get((i, j), 0):g}\n" for i in range(4) for j in range(4))
FORMS = {
    "named columns": "Class 7\n\nTarget;Source;Note;Weight\nb;a;x;1,0\nc;a;;2\na;b;;1\nb;c;;1\nA;D;;2\n",
    "no header": "% a comment\n% 5 4 4\n1 2 1\n1  3 2\n2\t1 1\n3 2 1\n4 1 2\n1 2 1\n",
    "times after the weights": "1 2 1 70\n1 3 2 71\n2 1 1 72\n3 2 1 73\n4 1 2 74\n4 1 2 75\n",
    "unknown header": "Our class\nwho,whom,liking\n1,2,1\n1,3,2\n2,1,1\n3,2,1\n4,1,2\n",
    "all pairs": f"ego,alter,friend\n{ALL_PAIRS}",
    "bare matrix": "  0 1 2 0\n\n  1 0 0 0\n\n  0 1 0 0\n  2 0 0 0\n",
    "matrix with ids": "Friends\n,d,a,b,c\na,,,1,2\nb,,1,,\nc,,,1,\nd,,2,,\n",
    "R's matrix": '"a" "b" "c" "d"\n"a" 0 1 2 0\n"b" 1 0 0 0\n"c" 0 1 0 0\n"d" 2 0 0 NA\n',
    "ids above": "a,b,c,d\n0,1,2,0\n1,0,0,0\n0,1,0,0\n2,0,0,0\n",
    "ids before": "a,0,1,2,0\nb,1,0,0,0\nc,0,1,0,0\nd,2,0,0,0\n",
    "R's CSV": '"","V1","V2","V3","V4"\n"1",0,1,2,0\n"2",1,0,0,0\n"3",0,1,0,0\n"4",2,0,0,0\n',
    "networkx's list": "\n".join(nx.generate_edgelist(GRAPH)),
    "Gephi": "Source,Target,Type,Weight\n1,2,Undirected,1\n1,3,Directed,2\n3,2,Directed,1\n4,1,Directed,2\n",
    "Pajek": "\n".join(nx.generate_pajek(GRAPH)),
    "Pajek with both kinds": "*Vertices 4\n*Arcs\n1 3 2\n3 2\n4 1 2\n*Edges\n1 2 1\n",
    "GraphML": "\n".join(nx.generate_graphml(GRAPH)),
}


def read(folder, text, roster=None, **options):
    (folder / "ties").write_text(text, "utf-8")
    if roster:
        (folder / "roster").write_text(roster, "utf-8")
    found = read_class_list(roster and folder / "roster", folder / "ties", options=TieOptions(**options))
    return {(i, j): tie for i, j, tie in found.ties}


def present(ties):
    return {pair: tie for pair, tie in ties.items() if tie}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_class(tmp_path, form, caplog):
    ties = read(tmp_path, FORMS[form])
    assert (present(ties), len(ties)) == (TIES, 12)
    assert all(words in caplog.text for words in ("directed", "divided by the largest, 2", "unlisted tie is 0"))


def test_a_workbook_alone_defines_the_class(tmp_path):
    path = workbook(
        tmp_path / "t.xlsx",
        ["Friends"],
        [None, *"abcd"],
        *([n, *(GRAPH.has_edge(n, m) for m in "abcd")] for n in "abcd"),
    )
    graph = fastsim.run(ties=path, days=1, conditions=["none"], record=["ties"]).network(day=0)
    assert {(i, j) for i, j, tie in graph.edges(data="closeness") if tie == 1} == set(TIES)


def test_our_own_columns_mean_what_they_meant(tmp_path, caplog):
    with caplog.at_level(logging.WARNING):
        assert read(tmp_path, "student,classmate,closeness\n1,2,0.25\n") == {(0, 1): 0.25}
    assert not caplog.text


@pytest.mark.parametrize(
    ("text", "pairs"),
    [
        ("id,friend1,friend2\n1,2,3\n2,1,\n3,NA,NA\n", {(0, 1), (0, 2), (1, 0)}),
        ("% sym\n1200 1 2 A A\n1220 2 3 A B\n1240 1 2 A A\n", {(0, 1), (1, 0), (1, 2), (2, 1)}),
        ("% asym\n1 2 1\n2 1 1\n2 3 1\n", {(0, 1), (1, 0), (1, 2)}),
        ("from,to,wave\n1,2,1\n2,1,2\n", {(0, 1), (1, 0)}),
    ],
)
def test_ids_and_times_are_not_taken_for_weights(tmp_path, text, pairs):
    assert present(read(tmp_path, text)) == dict.fromkeys(pairs, 1)


def test_options_settle_what_is_open(tmp_path):
    ties = read(tmp_path, "0 1 0\n9 9 9\n1 0 0\n", ties_missing=9)
    assert ties == {(0, 1): 1, (0, 2): 0, (2, 0): 1, (2, 1): 0}
    assert read(tmp_path, "1 2 9\n2 1 3\n", ties_missing="none") == {(0, 1): 1, (1, 0): 1 / 3}
    assert len(read(tmp_path, "1 2\n2 3\n3 4\n", ties_direction="mutual", ties_unlisted="drawn")) == 6
    assert read(tmp_path, "from,to,may,june\n1,2,0.5,0.25\n", ties_weight="June")[0, 1] == 0.25
    assert present(read(tmp_path, "\n".join(nx.generate_graphml(nx.path_graph(2))))) == {(0, 1): 1, (1, 0): 1}
    assert present(read(tmp_path, "0 1\n0 0\n", roster="student\nZoe\nAl\n")) == {(1, 0): 1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1 0 1\n9 9 9 9\n0 1 0 0\n1 0 1 0\n", "line 2: .*--ties-missing 9"),
        ("0 1 10\n9 0 1\n1 1 0\n", "line 1: .*--ties-missing 9,10"),
        ("*Vertices 2\n*Arcs :1\n1 2\n*Arcs :2\n2 1\n", "line 4: this is another relation"),
        ("1 2 1\n2 1 -1\n", "line 2: .*negative"),
        ("1 2\n2 3\n3 4\n", "--ties-direction mutual"),
        ("from,to,may,june\n1,2,1,1\n", "--ties-weight"),
        ("who,likes\na,b\nb,a\nb,c\n", "line 1: is this a tie"),
        ("from,to,weight\n1,2,1\n2,1,x\n", 'line 3: "weight" is "x"'),
        ("1,2,1\n2,1,1\n2,3\n3,2,1\n1,3,1\n", "line 3: this row has 2"),
        ("from,to,weight\n1,2,1\n1,2,2\n", "line 3: .*also on line 2"),
        ("from,to\n1,2\n,1\n", "line 3: .*blank"),
        ("0 1 0 1 1\n1 0 0 0 0\n1 0 0 0\n0 1 0 0 1\n1 0 1 0 0\n", "line 3: this row has 4"),
        ("0 1 0 1 1\n1 0 0 0 0\n1 0 0 0 1\n", "line 1: 3 rows of 5"),
        ("*Vertices 2\n*Arcs\n1 2\n2 3\n", "line 4: .*from 1 to 2"),
        ("*Vertices 2\n*Arcs\n1 2 x\n", 'line 3: "weight" is "x"'),
        ("*Vertices 2\n*Arcslist\n1 2\n", "line 2: .*arcslist"),
        ("<graphml>\n<graph>\n</graphml>", "line 3: this XML is broken"),
        ("from,to\n", "no ties"),
    ],
)
def test_a_broken_or_unclear_file_gets_its_line_and_cause(tmp_path, text, cause):
    with pytest.raises(fastsim.InputError, match=cause):
        read(tmp_path, text)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from(list(FORMS.values())), st.integers(0, 400), st.integers(0, 9), st.text('019a ,;"\n*-<', max_size=3)
)
def test_no_slip_gives_another_error_or_a_closeness_out_of_range(tmp_path_factory, text, at, cut, slip):
    at %= len(text)
    try:
        ties = read(tmp_path_factory.getbasetemp(), text[:at] + slip + text[at + cut :])
    except fastsim.InputError:
        return
    assert all(0 <= tie <= 1 for tie in ties.values())
