"""Which of a roster's columns holds the students' ids, and which plainly identify nobody."""

import re
from collections.abc import Sequence

from fastsim.files.rows import column_key

_STUDENT = ("student", "pupil", "child", "participant", "learner")
FULL_NAME_HEADINGS = ("full name", *(f"{who} name" for who in _STUDENT), "氏名", "名前", "姓名", "이름")
# Codes come before names, so that a roster with both stores no name.
ID_HEADINGS = (
    *("student", "id", "code"),
    *(f"{who} {what}" for who in _STUDENT for what in ("id", "code", "number", "no", "nr")),
    *("number", "no", "nr", "roll no", "roll number", "出席番号", "番号", "学号", "번호"),
    *_STUDENT[1:],
    *("students", "pupils", *FULL_NAME_HEADINGS),
)
# Each part of a name, under its headings. "Name" is the whole, or the part that has no column of its own.
NAME_HEADINGS = (
    ("first name", "given name", "forename", "vorname", "prénom", "nombre", "imię", "имя", "名"),
    ("name", "names"),
    ("last name", "family name", "surname", "nachname", "nom", "apellido", "apellidos", "nazwisko", "фамилия", "姓"),
)
_GROUPING = re.compile(
    "sex|gender|(school)?year|(year|tutor|age)?group|(class|form|group)(name|id|no|number)?|grade|cohort|house|school"
    "|geschlecht|klasse|sexe|classe|sexo|płeć|klasa|пол|класс|性別|性别|学年|組|クラス|班级|성별|학년|반"
)
_PERSONAL = re.compile(
    r"name|nick|initials|phone|mobil|contact|mail|birth|address|street|postal|post ?code|comment|remark|guardian"
    r"|\b(id|no|nr|num|number(?! of)|code|upn|roll|tel|dob|born|date|zip|notes?|nom|prénom|nombre|apellidos?|plz)\b"
    r"|(student|pupil)(id|no|num)|nummer|telef|geburt|adres|bemerk|naissance|nazwisko|imię|имя|фамилия|телефон"
    "|名|姓|番号|電話|电话|住所|地址|生年月日|備考|备注|学号|이름|번호|주소"
)
GROUP_NAME = re.compile(
    r"(?i)(fe)?males?|boys?|girls?|mädchen|jungen|filles|garçons|[男女]子"
    r"|(year|grade|class|form|group|table|set) \w{1,3}"
)
_CODE = re.compile(r"(?i)\d{0,2}[a-z][+*-]?|yes|no|true|false|other|low|medium|high|[男女]")
_MOST_CODES, _LONGEST_GROUP_NAME, _SHORTEST_REGISTER = 12, 30, 6


def identifies_nobody(heading: str, values: Sequence[float | str | None]) -> bool:
    """Whether a column is plainly one of groups or of scores. Any other may hold names, numbers, dates or notes."""
    texts = {value for value in values if isinstance(value, str)}
    if any(len(text) > _LONGEST_GROUP_NAME or "@" in text for text in texts):
        return False
    if _GROUPING.fullmatch(column_key(heading)):
        return True
    if _PERSONAL.search(re.sub(r"[\W_]+", " ", heading.casefold())):
        return False
    if not texts:
        return _are_scores([value for value in values if isinstance(value, float)])
    return len(texts) <= _MOST_CODES and all(_CODE.fullmatch(text) or GROUP_NAME.fullmatch(text) for text in texts)


def _are_scores(numbers: Sequence[float]) -> bool:
    """Not long numbers, nor whole ones that all differ and either run on, as in a register, or go past 100."""
    if max(map(abs, numbers)) >= 1000:
        return False
    if len(set(numbers)) < len(numbers) or not all(number.is_integer() for number in numbers):
        return True
    run_on = len(numbers) >= _SHORTEST_REGISTER and max(numbers) - min(numbers) < 1.5 * len(numbers)
    return max(numbers) <= 100 and not run_on
