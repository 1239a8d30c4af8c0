import difflib
import logging
import random
import re
import shlex
import string
import tomllib

import networkx as nx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fastsim
from fastsim.design.rosters import read_class_list
from fastsim.design.sweep_file import read_design
from fastsim.design.ties import TieOptions, read_ties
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
    "networkx's multiline list": "\n".join(nx.generate_multiline_adjlist(GRAPH)).replace("2.0", "np.float64(2.0)"),
    "the same with tabs": "\n".join(nx.generate_multiline_adjlist(GRAPH, delimiter="\t")),
    "pandas' margins": "from,a,b,c,d,All\na,0,1,2,0,3\nb,1,0,0,0,1\nc,0,1,0,0,1\nd,2,0,0,0,2\nAll,3,2,2,0,7\n",
    "other margins": ",a,b,c,d,Alle\na,0,1,2,0,3\nb,1,0,0,0,1\nc,0,1,0,0,1\nd,2,0,0,0,2\nAlle,3,2,2,0,7\n",
    "each name once": "from,to,weight\na,b,1\n,c,2\nb,a,1\n,d,0\nc,b,1\nd,a,2\n",
    "Gephi": "Source,Target,Type,Weight\n1,2,Undirected,1\n1,3,Directed,2\n3,2,Directed,1\n4,1,Directed,2\n",
    "Pajek": "\n".join(nx.generate_pajek(GRAPH)),
    "Pajek with both kinds": "*Vertices 4\n*Arcs\n1 3 2\n3 2\n4 1 2\n*Edges\n1 2 1\n",
    "GraphML": "\n".join(nx.generate_graphml(GRAPH)),
    "GML": "\n".join(nx.generate_gml(GRAPH)),
    "GEXF": "\n".join(nx.generate_gexf(GRAPH)),
    "Pajek's matrix": "*Network x\n*Vertices 4\n*Matrix\n0 1 2 0\n1 0 0 0\n0 1 0 0\n2 0 0 0\n"
    "*Partition y\n*Vertices 4\n1\n1",
    "UCINET's matrix": "DL\nN=4\nFORMAT = FULLMATRIX DIAGONAL PRESENT\nROW LABELS:\na\nb\nc\nd\n"
    "COLUMN LABELS:\na\nb\nc\nd\n"
    "DATA:\n 0 1 2\n 0\n 1 0 0 0\n 0 1 0 0\n 2 0 0 0\n",
    "UCINET's list": "dl n=4 format=edgelist1\nlabels:\na,b,c,d\ndata:\n1 2 1\n1 3 2\n2 1 1\n3 2 1\n4 1 2\n",
    "UCINET with labels": "dl n=4\nlabels embedded\ndata:\n a b c d\na 0 1 2 0\nb 1 0 0 0\nc 0 1 0 0\nd 2 0 0 0\n",
    "pandas' matrix": "0,1,2,3\n0.0,1.0,2.0,0.0\n1.0,0.0,0.0,0.0\n0.0,1.0,0.0,0.0\n2.0,0.0,0.0,0.0\n",
    "R's names above only": '"","V1","V2","V3","V4"\n"a",0,1,2,0\n"b",1,0,0,0\n"c",0,1,0,0\n"d",2,0,0,0\n',
    "R's respelt ids": '"","X11","X12","X13","X14"\n"11",0,1,2,0\n"12",1,0,0,0\n"13",0,1,0,0\n"14",2,0,0,0\n',
    "matrix with totals": ",,,,,,\n,Name,a,b,c,d,Total\n,a,-,1,2,,3\n,b,1,-,,,1\n"
    ",c,,1,-,,1\n,d,2,,,-,2\n,Total,3,2,2,0,7\n",
    "a form's grid": "Timestamp,Your name,Close? [a],Close? [b],Close? [c],Close? [d]\n"
    "9:01,d,2,,,\n9:02,a,,1,2,\n9:03,c,,1,,\n9:04,b,1,0,0,0\n",
    "rated nominations": "id,friend1,rating1,friend2,rating2\n1,2,1,3,2\n2,1,1,,\n3,2,1,,\n4,1,2,,\n",
    "a header as a comment": "# Class 7\n# target, source, weight\n2,1,1\n3,1,2\n1,2,1\n#4,2,1\n2,3,1\n1,4,2\n",
    "numbered rows": "#,from,to,weight\n1,a,b,1\n2,a,c,2\n3,b,a,1\n4,c,b,1\n5,d,a,2\n",
    "R's table": '"from" "to" "weight"\n"1" "a" "b" 1\n"2" "a" "c" 2\n"3" "b" "a" 1\n"4" "c" "b" 1\n"5" "d" "a" 2\n',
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
    assert all(words in caplog.text for words in ("directed", "divided by the largest, 2"))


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
        ("from,to,wave\n1,2,2\n2,1,2\n", {(0, 1), (1, 0)}),
    ],
)
def test_ids_and_times_are_not_taken_for_weights(tmp_path, text, pairs):
    assert present(read(tmp_path, text)) == dict.fromkeys(pairs, 1)


def named(folder, text, **options):
    """The students, and the ties as in "ana>ben", with their closeness where it is not 1."""
    (folder / "ties").write_text(text, "utf-8")
    students, ties, _ = read_ties(folder / "ties", TieOptions(**options), None)
    return len(students), {
        f"{i}>{j}".replace(" ", "") + f"={tie:.2g}" * (tie != 1) for (i, j), tie in ties.items() if tie
    }


@pytest.mark.parametrize(
    ("text", "students", "ties"),
    [
        (
            "Timestamp,Your name,Friend 1,Friend 2\n2026/03/02 9:01:10,A,B,C\n2026/03/02 9:01:44,B,A,\n",
            3,
            "a>b a>c b>a",
        ),
        ("ID,Start time,Name,First choice,Second choice\n1,9:01,A,B,C\n2,9:02,B,A,none\n", 3, "a>b a>c b>a"),
        ('Q1,Q2,Q3\nName,Friend 1,Friend 2\n"{""ImportId"":""QID1""}",x,y\nA,B,C\nB,A,\n', 3, "a>b a>c b>a"),
        ('name,friend\nWho are you?,Whom?\n"{""ImportId"":""QID1""}",x\nA,B\nB,A\n', 2, "a>b b>a"),
        ("Name,Friend 1,Friend 2\nResponse,Response,Response\nA,B,Don’t know\nB,A,no one.\n", 2, "a>b b>a"),
        ("from,to\ns1,s2\ns2,s1\ns1,s11\n", 3, "s1>s2 s2>s1 s1>s11"),
        ("from,to\nAda Fenn,Bo Li\nBo Li,Ada Fenn\nBo Li,Cy Fenn\n", 3, "adafenn>boli boli>adafenn boli>cyfenn"),
        ("from,A,B,C,D\nA,0,1,1,0\nB,1,0,0,0\nC,1,0,0,1\n", 4, "a>b a>c b>a c>a c>d"),
        ("from,A,B,C\nA,0,1,1\nB,1,0,0\nC,1,0,0\nD,0,1,0\n", 4, "a>b a>c b>a c>a d>b"),
        (",A,B,C\nA,0,1,1\nB,1,0,0\nC,1,0,0\nTimes chosen,2,1,1\n", 3, "a>b a>c b>a c>a"),
        ("class,id,friend1,friend2\n7,1,2,\n7,2,1,\n8,3,4,\n8,4,,\n", 4, "1>2 2>1 3>4"),
        ("from,to\nA,B\nB,A\nC,NA\nD,\nE,A\n", 5, "a>b b>a e>a"),
        ("from,to\nNa,B\nB,Na\nC,NA\n", 3, "na>b b>na"),
        ("0,A,B\n1,B,A\n2,C,A\n3,A,C\n4,B,C\n", 3, "a>b b>a c>a a>c b>c"),
        ('student,friend\nA,"B, C"\nB,A\nC,"A; B"\nA,B\n', 3, "a>b a>c b>a c>a c>b"),
        ("name,friends\nA,B and C\nB,A;C\nC,-\n", 3, "a>b a>c b>a b>c"),
        ('name,friends\n"A, X","B, Y, C, Z"\n"B, Y","A, X"\n', 3, "a,x>b,y a,x>c,z b,y>a,x"),
        ("from,to\nA,B.\nB,A\nA.,C\n", 3, "a>b b>a a>c"),
        ("Name,Best friend,Second friend,Other friends\nA,B,C,D\nB,A,,\n", 4, "a>b a>c a>d b>a"),
        ("ego,alter,friend,best friend\n1,2,1,0\n2,1,1,1\n1,3,0,0\n", 3, "1>2 2>1"),
        ("id,friends\n1,2 3\n2,1\n", 3, "1>2 1>3 2>1"),
        ('from,to\n"A,X","B,Y"\n"B,Y","A,X"\n"A,X","C,Z"\n', 3, "a,x>b,y b,y>a,x a,x>c,z"),
        ("1700000000\t1\t2\n1700000020\t1\t3\n1700000100\t2\t1\n", 3, "1>2 2>1 1>3 3>1"),
        ("t,i,j\n20,1,2\n40,1,3\n60,2,1\n", 3, "1>2 2>1 1>3 3>1"),
        ("20 1 2 A A M F\n40 2 3 A B F F\n60 2 1 A A F M\n", 3, "1>2 2>1 2>3 3>2"),
        ("1 2 1082040961\n2 1 1082155839\n2 3 1082414391\n", 3, "1>2 2>1 2>3"),
        ("Unnamed: 0,from,to\n0,A,B\n1,B,A\n2,C,A\n", 3, "a>b b>a c>a"),
        ('"","V1","V2"\n"1","A","B"\n"2","B","A"\n', 2, "a>b b>a"),
        ("from,to,grade\nA,B,7\nA,C,7\nB,A,8\nB,C,8\n", 3, "a>b a>c b>a b>c"),
        ("from,to\nA,B\nB,A\n#12,A\nA,#12\n# a note\n#7,B\n", 4, "a>b b>a #12>a a>#12 #7>b"),
        ("# Directed graph\n# FromNodeId\tToNodeId\n1\t0\n1\t2\n2\t1\n", 3, "1>0 1>2 2>1"),
        ('from,to,note\nA,B,"sits with\nhim"\nB,A,x\n', 2, "a>b b>a"),
        ("A B C\nB A\nC A B D\nD\n", 4, "a>b a>c b>a c>a c>b c>d"),
        ('"id1","id2","id3"\n0,1,1\n1,0,0\n0,0,0\n', 3, "id1>id2 id1>id3 id2>id1"),
        (",A,B,C\nA,,x,x\nB,x,,\nC,,,\n", 3, "a>b a>c b>a"),
        ("Name,Likes [A],Likes [B],Likes [C]\nA,,1,1\nB,1,,\n", 3, "a>b a>c b>a"),
        ('*Vertices 3\n1 O\'Neil\n2 "B" 0.1 0.2\n*Arcslist\n1 2 3\n*Edgeslist\n2 3\n', 3, "o'neil>b o'neil>3 b>3 3>b"),
    ],
)
def test_a_file_with_one_ordinary_reading_needs_no_option(tmp_path, text, students, ties):
    assert named(tmp_path, text) == (students, set(ties.split()))


def graphml(*edges):
    graphs = "".join(f'<graph edgedefault="directed"><edge source="{i}" target="{j}"/></graph>' for i, j in edges)
    return f'<graphml xmlns="http://graphml.graphdrawing.org/xmlns">{graphs}</graphml>'


LAYERS = "1 1 2 1\n1 2 1 1\n1 3 1 1\n2 1 2 1\n2 4 3 1\n2 3 4 1\n"
KONECT = "% asym multisigned\n1 2 +2 900\n1 2 +3 910\n2 1 0 900\n2 1 +1 910\n3 1 -1 900\n3 1 -1 910\n4 1 0 910\n"
FIVE = "0 1 0 0 0\n1 0 0 0 0\n" + "0 0 0 0 0\n" * 3 + "\n0 0 1 0 0\n" + "0 0 0 0 0\n" * 3 + "1 0 0 0 0\n"


@pytest.mark.parametrize(
    ("text", "choices", "students", "ties"),
    [
        ("id,friend1,friend2\n1,2,0\n2,1,3\n3,99,99\n4,0,0\n", ["if so"], 4, "1>2 2>1 2>3"),
        ("from,to\n1,2\n2,1\n3,0\n", ["is a student"], 4, "1>2 2>1 3>0"),
        ("from,to\n1,2\n2,1\n3,-9\n", ["if so"], 3, "1>2 2>1"),
        (LAYERS, ["a layer, two students", '"1"'], 4, "1>2 2>1 3>1"),
        ("1 1 2\n1 2 3\n1 3 2\n2 1 3\n2 3 1\n", ["a layer and two", '"2"'], 3, "1>3 3>1"),
        ("1 2 3\n2 1 4\n3 1 2\n4 3 1\n", ["all whom they named"], 4, "1>2 1>3 2>1 2>4 3>1 3>2 4>3 4>1"),
        ("1 2 3\n2 1\n3 1\n4\n", ["all whom they named"], 4, "1>2 1>3 2>1 3>1"),
        ("1 2 1 1\n2 1 1 1\n3 1 1 1\n1 3 1 2\n3 1 1 2\n", ["RSiena", '"2"'], 3, "1>3 3>1"),
        ("1 2 1\n2 1 1\n1 2 2\n3 1 2\n", ["a wave or layer", '"2"'], 3, "1>2 3>1"),
        ("from,to,wave\nA,B,1\nB,A,1\nC,A,2\n", ["pool"], 3, "a>b b>a c>a"),
        ("from,to,wave,type\nA,B,1,help\nB,A,2,help\nC,A,2,fun\n", ['"2"', '"fun"'], 3, "c>a"),
        ("student,classmate,closeness,wave\nA,B,0.5,1\nA,B,0.7,2\n", ['"2"'], 2, "a>b=0.7"),
        ("id,wave,friend1,friend2\n1,1,2,3\n2,1,1,\n1,2,3,\n3,2,1,2\n", ['"2"'], 3, "1>3 3>1 3>2"),
        ("class,from,to\n7a,1,2\n7a,2,1\n7b,1,3\n7b,3,4\n", ['"7a"'], 2, "1>2 2>1"),
        ("from,to,relation\nA,B,like\nB,A,dislike\nC,D,like\nD,C,bullies\n", ['"like"'], 4, "a>b c>d"),
        ("from,to,Gefühl\nA,B,mag sehr\nB,A,mag nicht\n", ['"mag sehr"'], 2, "a>b"),
        ("from,to,grade\nA,B,7\nB,A,7\nC,D,8\nD,C,8\n", ["every listed tie"], 4, "a>b b>a c>d d>c"),
        ("from,to,rank\nA,B,1\nA,C,2\nB,A,1\n", ["is a rank"], 3, "a>b a>c=0.5 b>a"),
        ("from,to,may,june\nA,B,1,2\nB,A,2,1\n", ['larger "june"'], 2, "a>b b>a=0.5"),
        ("from,to,weight\nA,B,1\nA,B,2\nB,A,1\n", ["every listed tie"], 2, "a>b b>a"),
        (KONECT, ['"910"', "dislike"], 4, "1>2 2>1=0.33"),
        ("1 2 1\n2 1 -9\n", ["codes"], 2, "1>2"),
        (graphml("ab", "cd"), ['"2"'], 2, "c>d"),
        ('*Vertices 3\n*Arcs :1 "likes"\n1 2\n*Arcs :2 "hits"\n2 1\n', ['"1"'], 3, "1>2"),
        (FIVE, ['"2"'], 5, "1>3 5>1"),
        ("Name,Like [A],Like [B],Avoid [A],Avoid [B]\nA,,1,,\nB,,,1,\n", ['"Like"'], 2, "a>b"),
        ("1 2\n2 3\n3 4\n", ["if so"], 4, "1>2 2>1 2>3 3>2 3>4 4>3"),
        ("1 2\n2 3\n3 4\n", ["one way"], 4, "1>2 2>3 3>4"),
        (",A,B,C\nA,0,,\nB,1,0,\nC,1,1,0\n", ["if so"], 3, "a>b b>a a>c c>a b>c c>b"),
        ("who,likes\nA,B\nB,A\nB,C\n", ["who names"], 3, "a>b b>a b>c"),
        ("0,1\nA,B\nB,A\nB,C\n", ["who names"], 3, "a>b b>a b>c"),
        ("0,1,2\n1,0,4\n0,2,4\n2,0,2\n2,1,4\n1,2,4\n", ["who names", "larger"], 3, "1>0 0>2 2>0=0.5 2>1 1>2"),
        ("0,1,2\n1,0,4\n0,2,4\n2,0,2\n2,1,4\n1,2,4\n", ["is a tie"], 3, "0>1=0.5 1>0 0>2 2>0=0.5 2>1 1>2"),
        ("0;1\n0;1\n1;0\n1;2\n2;1\n0;2\n", ["who names"], 3, "0>1 1>0 1>2 2>1 0>2"),
        (",0,1\n0,A,B\n1,B,A\n2,B,C\n3,C,A\n4,A,C\n", ["who names"], 3, "a>b b>a b>c c>a a>c"),
        ("Name,Whom do you like?,Whom do you not like?\nA,B,C\nB,A,C\nC,D,B\nD,C,A\n", ["who"], 4, "a>b b>a c>d d>c"),
        (",C,B,D,A\nC,0,1,0,2\nB,2,0,2,0\nD,2,0,0,0\n", ["every row"], 4, "c>b=0.5 c>a b>c b>d d>c"),
        ("Time,Who?,Whom?\n9:01,A,B;C\n9:02,B,A;C\n9:03,C,A;B\n", ["who names"], 3, "a>b a>c b>a b>c c>a c>b"),
        ("layerID nodeID nodeID weight\n" + LAYERS, ["who names", '"1"'], 4, "1>2 2>1 3>1"),
        ("D,E\nA,B\nB,A\nB,C\n", ["is a tie"], 5, "d>e a>b b>a b>c"),
        (
            'Zeit,Wer bist du?,"Wen magst du, zuerst?",Und dann?\n9:01,A,B,C\n9:02,B,A,C\n9:03,C,B,A\n',
            ["who names"],
            3,
            "a>b a>c b>a b>c c>b c>a",
        ),
        ("seat,pupil,friend1,friend2\n1,2,1,3\n2,3,2,\n3,1,2,\n", ['"pupil"'], 3, "2>1 2>3 3>2 1>2"),
        ("2 1 0 0\n0 2 1 0\n1 2 2 0\n0 0 0 2\n", ["a matrix"], 4, "1>2=0.5 2>3=0.5 3>1=0.5 3>2"),
    ],
)
def test_following_the_advice_of_each_question_gives_the_right_network(tmp_path, text, choices, students, ties):
    options = {}
    for meaning in choices:
        with pytest.raises(fastsim.InputError) as asked:
            named(tmp_path, text, **options)
        assert f"| {text.splitlines()[0][:100]}" in str(asked.value)
        answers = re.findall(r"(?m)^  (--ties-.*?)  (.*)", str(asked.value))
        flags = [re.split("[ =]", " ".join(shlex.split(flag)), maxsplit=1) for flag, _ in answers]
        spelt = [{name[2:].replace("-", "_"): value} for name, value in flags]
        assert tomllib.loads(re.search(r"the first is (.*)\.$", str(asked.value))[1]) == spelt[0]
        options |= next(option for option, (_, said) in zip(spelt, answers, strict=True) if meaning in said)
    assert named(tmp_path, text, **options) == (students, set(ties.split()))


@pytest.mark.parametrize("seed", range(20))
def test_a_drawn_class_is_read_right_or_asked_about(tmp_path, seed):
    draw = random.Random(seed)
    size = draw.choice([5, 8, 25])
    ids = list(map(draw.choice(["{}", "10{}", "s{}"]).format, range(1, size + 1)))
    chosen = {i: draw.sample([j for j in ids if j != i], 2) for i in ids}
    edges = [[i, j] for i in ids for j in chosen[i]]
    matrix = [[int(j in chosen[i]) for j in ids] for i in ids]
    labelled = [[i, *row] for i, row in zip(ids, matrix, strict=True)]
    clear = [edges, [[*edge, 1] for edge in edges], [ids, *matrix], labelled, [["id", *ids], *labelled]]
    unclear = [[[i, *chosen[i]] for i in ids], [[1, *edge] for edge in edges], [["Kind", "Freund"], *edges]]
    for rows in clear + unclear:
        text = "\n".join(map(draw.choice(",;\t ").join, ([str(cell) for cell in row] for row in rows)))
        try:
            assert named(tmp_path, text, ties_direction="directed") == (size, {f"{i}>{j}" for i, j in edges})
        except fastsim.InputError as error:
            assert rows in unclear and "--ties-columns" in str(error)


@pytest.mark.parametrize(
    ("pupil", "typed"),
    [("Cara", "Kara"), ("Eli", "Elli"), ("Zoë", "Zoe"), ("Ben", "Bne"), ("Ben Fenn", "Ben"), ("Ben Fenn", "Ben F.")],
)
@pytest.mark.parametrize("form", ["from,to\n{0},Ada\nAda,{1}\n", "Name,Friend 1,Friend 2\n{0},Ada,\nAda,{1},\n"])
def test_a_slip_is_no_student_unless_the_roster_says_so(tmp_path, form, pupil, typed):
    for roster in (None, f"Name\nAda\n{pupil}\n"):
        with pytest.raises(fastsim.InputError, match=f'line 3: .*"{typed}".* Did you mean "{pupil}"'):
            read(tmp_path, form.format(pupil, typed), roster)
    assert len(read(tmp_path, form.format(pupil, typed), f"Name\nAda\n{pupil}\n{typed}\n")) == 6


@pytest.mark.parametrize("missing", [None, "none", "9"])
def test_an_answer_about_codes_does_not_settle_a_name(tmp_path, missing):
    text = "from,to,weight\nMario,Bo,1\nBo,Mario,1\nBo,Maria,1\n"
    with pytest.raises(fastsim.InputError, match=r'line 4: "Maria" .* Did you mean "Mario".* --roster'):
        read(tmp_path, text, ties_missing=missing)
    ties = read(tmp_path, text, "Name\nBo\nMaria\nMario\n", ties_missing=missing)
    assert present(ties) == {(2, 0): 1, (0, 2): 1, (0, 1): 1}


def test_a_slip_is_found_among_2000_names_without_comparing_every_pair(tmp_path, monkeypatch):
    draw, compared, compare = random.Random(0), [], difflib.SequenceMatcher.set_seq1
    names = [" ".join("".join(draw.sample(string.ascii_lowercase, 8)) for _ in "12") for _ in range(1998)]
    text = "from,to\n" + "".join(f"{i},{j}\n" for i, j in zip(names[::2], names[1::2], strict=True))
    monkeypatch.setattr(difflib.SequenceMatcher, "set_seq1", lambda own, word: compared.append(compare(own, word)))
    with pytest.raises(fastsim.InputError, match=f'line 1001: .* Did you mean "{names[0].title()}"'):
        read(tmp_path, f"{text}{names[2]},{names[0][1:]}\n")
    assert len(compared) < 50 * len(names)


def test_a_survey_by_name_fits_a_roster_by_number_and_stores_no_name(tmp_path):
    roster = "No,First name,Surname\n1,Ada,Quill\n2,Bo,Fenn\n3,Bo,Marsh\n"
    survey = 'Name,Friend 1,Friend 2\nAda,Bo Fenn,"Marsh, Bo"\nBo Fenn,ada quill,\n'
    assert present(read(tmp_path, survey, roster)) == {(0, 1): 1, (0, 2): 1, (1, 0): 1}
    assert "fenn" not in read_class_list(tmp_path / "roster", tmp_path / "ties").model_dump_json().lower()
    with pytest.raises(fastsim.InputError, match='"Bo" fits several students'):
        read(tmp_path, survey.replace("ada quill", "Bo"), roster)


def test_a_few_pairs_in_both_orders_do_not_make_ties_directed(tmp_path):
    with pytest.raises(fastsim.InputError, match="2 of 13 are listed both ways"):
        named(tmp_path, "2 1\n" + "".join(f"{k} {k + 1}\n" for k in range(1, 13)))


def test_python_takes_lists_and_mappings(tmp_path):
    options = {"ties_columns": ["layer", "from", "to", "weight"], "ties_where": {"layer": 2}}
    assert named(tmp_path, LAYERS, **options) == (4, {"1>2", "3>4", "4>3"})
    with pytest.raises(fastsim.InputError, match='no column "wave"'):
        named(tmp_path, "from,to\n1,2\n", ties_where="wave=1")
    with pytest.raises(fastsim.InputError, match="names, not numbers"):
        named(tmp_path, "1 2\n2 1\n", ties_columns=[1, 2])


def test_the_zeros_of_a_matrix_are_drawn_when_unlisted_ties_are(tmp_path):
    assert read(tmp_path, ",a,b,c\na,0,1,0\nb,1,0,\nc,0,0,0\n", ties_unlisted="drawn") == {(0, 1): 1, (1, 0): 1}


def test_the_notice_counts_a_contact_both_ways(tmp_path, caplog):
    named(tmp_path, "t,i,j\n20,1,2\n40,1,3\n60,2,1\n")
    assert "3 students and 4 ties" in caplog.text


def test_a_header_is_not_given_to_a_file_that_has_its_own(tmp_path):
    with pytest.raises(fastsim.InputError, match="line 1: this is a header"):
        named(tmp_path, "source,target\n1,2\n", ties_columns="to,from")
    assert named(tmp_path, "#,from,to\n1,a,b\n", ties_columns="from,to") == (2, {"a>b"})


def test_a_matrix_without_its_weights_keeps_its_zeros(tmp_path):
    assert named(tmp_path, "0 2 0\n3 0 0\n0 0 0\n", ties_weight="none") == (3, {"1>2", "2>1"})


def test_an_arm_inherits_how_ties_are_read(tmp_path):
    (tmp_path / "t.csv").write_text("from,to,weight,wave\n1,2,1,1\n2,1,9,1\n2,1,1,2\n")
    top = {"seeds": [1], "ties_missing": 9, "ties_where": "wave=1", "ties_unlisted": "drawn"}
    ties = {"ties": str(tmp_path / "t.csv")}
    assert read_design(top | {"arms": {"a": ties}}, source="s").arms["a"].roster.ties == ((0, 1, 1),)
    later = read_design(top | ties | {"arms": {"later": {"ties_where": "wave=2"}}}, source="s")
    assert (later.roster.ties, later.arms["later"].roster.ties) == (((0, 1, 1),), ((1, 0, 1),))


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
        ("0 1 0 1\n9 9 9 9\n0 1 0 0\n1 0 1 0\n", "(?s)line 2: .*--ties-missing 9"),
        ("0 1 10\n9 0 1\n1 1 0\n", "(?s)line 1: .*--ties-missing 9,10"),
        ("from,to,weight\n1,2,1\n2,1,x\n", 'line 3: "weight" is "x"'),
        ("1,2,1\n2,1,1\n2,3\n3,2,1\n1,3,1\n", "line 3: this row has 2"),
        ("from,to,weight\n1,2,1\n1,2,2\n", "line 3: .*also on line 2"),
        ("from,to\n1,2\n,1\n", "line 3: .*blank"),
        ("0 1 0 1 1\n1 0 0 0 0\n1 0 0 0\n0 1 0 0 1\n1 0 1 0 0\n", "line 3: this row has 4"),
        ("0 1 0 1 1\n1 0 0 0 0\n1 0 0 0 1\n", "line 1: .* 3 rows of 5"),
        ("*Vertices 2\n*Arcs\n1 2\n2 3\n", "line 4: .*from 1 to 2"),
        ("*Vertices 2\n*Arcs\n1 2 x\n", 'line 3: "weight" is "x"'),
        ("<graphml>\n<graph>\n</graphml>", "line 3: this XML is broken"),
        ("from,to\n", "no ties"),
        ("0\n0 1 0 1\n1 0 0 0\n", "line 1: what are the columns"),
        ("Name,A,B,C,Girl\nA,0,1,1,0\nB,1,0,0,1\nC,1,0,0,1\n", '"Girl" has a column, but no row'),
        ("from,to\na,b\nb,a\nc,everyone\n", 'line 4: "everyone" is named, and names no one'),
        ("from,to\na,b\n,a\nb,a\nc,a\n,c\nd,a\ne,a\n", "line 3: .*blank"),
        (",Al,Bo,Cy,Dara\nAl,0,1,1,1\nBo,1,0,0,0\nCy,1,0,0,0\nKara,1,0,0,0\n", '"Kara" has a row, but no column'),
        ('*Vertices 3\n1 "Ana"\n2 "Ben"\n2 "Cy"\n*Arcs\n1 2\n2 1\n3 1\n', "line 4: .*each once"),
        ("graph [\n node [\n id 0\n ]\n", "cut short"),
        ('from,to,note\na,b,"x\nb,a,y\n', "line 2: a quote is not closed"),
        ("from,to,weight\na,b,1\nb,a,2\nTotal,,3\n", "line 4: .*total"),
        ("from,to\na,b\nb,a\nSource: our survey,\n", "line 4: .*note"),
        ("from,to\na,b\nb,a\nNA,a\n", 'line 4: the student is "NA"'),
        ("name,friend 1,friend 2\na,b,c\nb,a,\nA,c,\n", "line 4: .*also answered on line 2"),
        (",a,b,c,d\na,0,1,0,0\nb,1,0,0,0\nc,1,0,0,0\ne,1,0,0,0\n", 'line 5: "e" has a row, but no column'),
        ("Timestamp,Friend 1,Friend 2\n9:01,a,b\n9:02,b,c\n", "no column says who answered"),
        pytest.param("a," * 3000, "limit of 2,100 columns", id="wide"),
        ("% bip unweighted\n1 1\n1 2\n2 1\n", "bipartite"),
        ('{"nodes": [], "links": []}', "this format is not read"),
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
