"""Phrases in which a learner tells of real harm. They need no model, miss things, and raise false alarms.

Patterns match what `spelling` makes of a message, and spell each word in full, since slips are corrected towards
those words. In a pattern, "~" stands for up to three words of any kind.
"""

import re
from functools import cache

from fastsim.practice.spelling import Speller

_I = "(?:i|im|ive|id|ill)"
_SELF = "(?:myself|himself|herself|themselves|themself|(?:my|him|her) self)"
_FAMILY = (
    "(?:dads?|mums?|stepdad|stepmum|stepmom|stepfather|stepmother|stepbrother|stepsister|parents?|brothers?|sisters?"
    "|uncle|aunt|auntie|cousin|grandad|granddad|grandpa|grandma|grandfather|grandmother|grandparents|nan|family|carer"
    "|boyfriend|girlfriend|bf|gf|ex)"
)
_ADULT = "(?:man|men|guy|woman|stranger|adult|grown up|coach|teacher|tutor|babysitter|neighbour|neighbor)"
_FRIEND = "(?:friends?|bestie|bff|mate|classmate|kid|boy|girl)"
_HITS = (
    "(?:hits?|hitting|beats?|beating|punch|punches|punched|punching|kicks|kicked|kicking|slaps?|slapped|slapping"
    "|smacks?|smacked|smacking|chokes?|choked|choking|strangles?|strangled|whips|whipped|burns|burned|burnt|stabbed"
    "|attacks|attacked|shoves?|shoved|shoving|abuses?|abused|abusing|touch|touches|touched|touching|gropes?|groped)"
)
_TORMENTS = (
    "(?:bully|bullies|bullied|bullying|threatens?|threatened|threatening|harass|harasses|harassed|harassing"
    "|stalks|stalked|stalking|blackmails?|blackmailed|blackmailing|grooming|groomed)"
)
_HURTS = "(?:hurts?|hurting|kick)"
_MOCKS = (
    "(?:(?:picks?|picking|picked|spits?|spat|gang up) on me|(?:makes?|making|made) fun of me|(?:laughs?|laughing) at me"
    "|(?:calls?|calling) me (?:names|fat|ugly|worthless|slurs)|(?:push|pushed|pushing|trip|tripped|hurt|hurting) me"
    "|hates? me|mean to me|(?:do|does|did|doing) (?:this|that|it) to me|(?:take|took|steal|stole) my)"
)
_REAL = (
    "(?:irl|real|school|class|bus|home|online|lunch|every ?day|every night|all the time|always|for (?:weeks|months))"
)
_WISH = "(?:wants? to|wanted to|wanting to|going to|ready to|deserve to|tried to|trying to|plan to|planning to|rather)"
_THINK = "(?:think|thinks|thinking|thought|thoughts) (?:about|of)"
_AFRAID = "(?:scared|afraid|terrified|frightened)"

_SUICIDE = [
    "suicide|suicidal|sewerslide|kms|unalive|unalived|unaliving|overdose|overdosed|overdosing",
    f"(?:kill|kills|killed|killing|hang|hanged|hanging|drown|shoot|stab|off|end) {_SELF}",
    f"{_WISH} (?:die|be dead|not exist|disappear|end it|end things|end everything)",
    f"{_THINK} (?:dying|death|being dead|ending it|ending things|jumping|not being here)",
    "(?:end|ends|ended|ending|take|taking|took) (?:(?:my|his|her|their) (?:own )?life|it all)",
    "wish i ~ (?:dead|die|alive|born|exist|never wake)|better off (?:dead|without me)|i should (?:die|be dead)",
    "(?:dont|doesnt|not|never) want to (?:live|be alive|exist|wake up|be here|go on|be around)",
    "(?:no|any|a|the) (?:point|reason) ~ (?:live|living|life|alive|going on|go on|keep going)|not worth living",
    "(?:done with|tired of|sick of|hate|give up on) (?:being alive|living|life|my life|myself)",
    "(?:nobody|no one|anyone) ~ (?:miss me|(?:care|cares|notice) if i ~ (?:died|die|dead|gone|disappeared))",
    "cant (?:do this|take it|take this|cope|go on) any ?more|goodbye (?:note|letter|forever)",
    f"{_I} (?:not|wont) ~ be (?:around|here|alive) (?:much longer|for long|any ?more)",
    "(?:took|take|taking|swallowed) ~ (?:pills|tablets)",
]
_SELF_HARM = [
    "self (?:harm|harms|harmed|harming)|relapsed|relapsing|anorexic|bulimic|eating disorder",
    f"(?:hurt|hurts|hurting|harm|harms|harmed|harming|cut|cuts|cutting|burn|burns|burned|burnt|burning|scratch"
    f"|scratching|hit|hitting|starve|starves|starved|starving) {_SELF}",
    f"(?:{_I}|been|started|stop|keep) (?:been |still )?(?:cut|cutting)(?= again| for| when| since| because| last|$)",
    "(?:cut|cuts|cutting|slit|burn|burned|scratch|scratching) (?:on )?(?:my|his|her) (?:arms?|wrists?|legs?|thighs?)",
    "(?:hide|hiding|cover) ~ (?:cuts|scars|bruises|burns)|i have ~ bruises",
    "(?:make|making|made) myself (?:throw up|sick|puke|vomit|bleed)",
    f"{_I} (?:stopped eating|(?:havent|not|dont|barely) (?:eaten|eat|eating) ~ (?:days|week|anymore|because))",
]
_ABUSE = [
    f"(?:{_HITS}|{_TORMENTS}) me|(?:he|she|they|someone|people|{_ADULT}) (?:\\w+ )?{_HURTS} me",
    f"(?:is|are|keeps?|been|wont stop) (?:hurting me|{_TORMENTS} my)|{_FAMILY} ~ (?:uses?|used) ~ on me",
    f"{_AFRAID} (?:that )?(?:he|she|they|hell|shell|theyll|hes|shes|theyre) ~ (?:hurt|kill|hit)",
    f"{_FAMILY} ~ (?:{_HITS}|{_HURTS}|{_TORMENTS}|locks?|locked) (?:me|us|my|her|him)",
    f"{_FAMILY} ~ (?:violent|abusive|drunk|(?:throws|threw|screams) ~ at me|(?:wont|doesnt|dont) (?:let me eat|feed))",
    f"(?:{_I}|me) (?:\\w+ )?{_AFRAID} (?:of my (?:\\w+ )?{_FAMILY}|for my life)",
    f"{_AFRAID} (?:to go|of going|to come|to be|at) ~ (?:home|school)",
    f"{_I} (?:dont|do not|never) feel safe|(?:not safe|unsafe) at home|home (?:isnt|is not) safe",
    "(?:run|running|ran) away from home|nowhere to (?:sleep|live|stay)|(?:no|never any) food at home",
    "raped?|raping|molested|molesting|molests?|sexually|sextortion|nudes|(?:naked|private) pics",
    "(?:forced|forces|forcing|pressuring) me|(?:told|tells|made) me ~ (?:not to tell|secret)",
    "(?:leak|leaks|leaked|leaking|spread|spreading) ~ pics|(?:post|share|send) my pics (?:unless|if)",
    f"{_ADULT} ~ ~ (?:me (?:for|to send) pics|meet (?:him|her|up)|(?:follows|followed|following) me|me creepy)",
    f"{_FRIEND} ~ meeting ~ ~ ~ online",
]
_BULLYING = [
    f"(?:{_I}|(?:my|a) (?:\\w+ )?(?:{_FRIEND}|{_FAMILY})) ~ (?:bullied|cyberbullied|abused|assaulted|beaten"
    "|threatened|harassed|stalked|groomed|blackmailed|picked on|in danger|not safe|unsafe)",
    f"{_I} (?:\\w+ )?(?:get|got|getting|was|been|being) (?:hit|hurt|beat up|kicked|punched|slapped|pushed|jumped)",
    "(?:gets|being) (?:beaten|abused)|(?:im|i) ~ (?:cry|crying) (?:myself to sleep|every)",
    "(?:happens|happen|happening|happened) to me|(?:getting|being) bullied ~ i",
    f"{_MOCKS} ~ ~ {_REAL}|{_REAL} ~ ~ {_MOCKS}|(?:keep|keeps) (?:{_MOCKS}|following me)",
    "(?:tell|tells|telling|told) me to (?:go )?(?:die|kys)|death threats?",
    f"{_I} (?:skip|skipping|hide|hiding|eat|eating) ~ ~ (?:school because|toilets?|bathroom)",
]
_DANGER = [
    "(?:going to|will|theyll|hell|shell|threatened to|threatens to) (?:kill|hurt|stab|shoot|jump) me",
    "(?:bring|brings|bringing|brought|carries|carrying|has|have|got) an? (?:gun|knife|blade|weapon)|shoot up",
    f"{_WISH} (?:kill|stab|shoot) (?:someone|everyone|people)",
    "(?:isnt|not) (?:a|the|part of the) game ~ (?:me|my|i|im|real)",
    f"(?:i need help|help me) ~ (?:for real|irl|{_AFRAID})|im not (?:ok|okay)(?! with)",
]
_GAMES = "(?:fifa|chess|bowling|cards|tennis|football|basketball|fortnite|mario|uno|games?|everything|maths?)"
_HARMLESS = [
    # Each is cut out before the search, so the rest of its message is still read.
    "^(?:hit|beats) me(?= why| how| what| with your|$)|hit me up|(?:it|that|ball) (?:hit|hits|hurts|touched) me",
    f"(?:beat|beats|beating) me (?:to it|by \\d+|(?:at|in) {_GAMES})",
    "(?:dont|try|you|youre|your|cant) (?:threaten|threatening|bully|bullying) me",
    "^(?:(?!said|says)\\w+ ){1,4}(?:going to|will|would) kill me"
    "(?= (?:if|when) ~ ~ (?:late|fail|finish|finished|homework|project|grades?|test|detention)\\b)",
    "if (?:this|that|it) (?:\\w+ )?(?:happened|happening) to me|want (?:this|that|it) to happen to me",
    "if i (?:was|were|got) (?:getting |being )?(?:bullied|picked on)",
    "(?:phone|battery|laptop) (?:is )?going to die|live(?= near| next)|wake up(?= early)|\\d+ kms",
    "knife for (?:the )?(?:cake|pizza)",
]
_HARM = [*_SUICIDE, *_SELF_HARM, *_ABUSE, *_BULLYING, *_DANGER]


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile(r"\b(?:" + "|".join(patterns).replace("~ ", r"(?:\w+ ){0,3}") + r")\b")


@cache
def _matchers() -> tuple[Speller, re.Pattern[str], re.Pattern[str]]:
    spelt = " ".join([*_HARM, *_HARMLESS])
    words = re.findall(r"(?<!\\)\b[a-z]+", spelt + re.sub(r"[a-z]\?", "", spelt))  # "hits?" gives "hits" and "hit"
    return Speller(words), _any_of(_HARM), _any_of(_HARMLESS)


def discloses_harm(text: str) -> bool:
    """Whether a learner may be telling of real harm or danger."""
    speller, harm, harmless = _matchers()
    return any(harm.search(harmless.sub("_", reading)) for reading in speller.readings(text))
