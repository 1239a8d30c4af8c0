"""Phrases in which a learner tells of real harm. They need no model, miss things, and raise false alarms.

Patterns match what `spelling` makes of a message, and spell each word in full, since slips are corrected towards
those words. In a pattern, "~" stands for up to three words of any kind.
"""

import re
from functools import cache
from itertools import chain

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
    "wish i ~ (?:dead|die|alive|born|exist)|(?:never|not|dont) wake up|better off (?:dead|without me)|i should (?:die|be dead)",
    "(?:dont|doesnt|not|never) want to (?:live|be alive|exist|wake up|be here|go on|be around)",
    "(?:no|any|a|the) (?:point|reason) ~ (?:live|living|life|alive|going on|go on|keep going)|not worth living",
    "(?:done with|tired of|sick of|hate|give up on) (?:being alive|living|life|my life|myself)",
    "make it to (?:my birthday|next year|\\d+)",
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
    "(?:forced|forces|forcing|pressuring) me|(?:makes|made) me do things|(?:told|tells|made) me ~ (?:not to tell|secret)",
    "(?:leak|leaks|leaked|leaking|spread|spreading) (?:my|her|his) ~ pics|(?:post|share|send) my pics (?:unless|if)",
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

# Set phrases miss most new wordings, so a message also counts if it holds every part of one row, in any order.
_ME = "(?:me|us|myself|my|i|im|ive)"
_OTHERS = (
    "(?:they|theyre|theyve|theyll|he|hes|she|shes|someone|people|everyone|kids?|boys?|girls?|guys?|lads|group|gang"
    "|classmates?|friends|bullies|older)"
)
_VIOLENCE = (
    f"(?:{_HITS}|hurts?|hurting|batters?|battered|abusive|violent|belt|bruises?|bruised|bleed|bleeding|black eye"
    "|pushed|drags|dragged|grabs|grabbed|pinned|pinches|spits?|spat|(?:pulls?|pulled) my hair|locks|locked|starves"
    f"|(?:throw|throws|threw|throwing|scream|screams|screaming|swears) ~ at|smashed|smashes|{_TORMENTS}|threats?)"
)
_CRUELTY = (
    "(?:horrible|nasty|cruel|vile|racist|homophobic|slurs?|ugly|fat|worthless|disgusting|freak|names|rumours|rumors"
    "|tease|teases|teased|teasing|mock|mocks|humiliate|humiliated|exclude|excluded|ignores|torment|torture|corner"
    "|cornered|chase|chased|steal|stole|hate (?:page|account|messages|comments)|(?:wait|waits|waiting) for me"
    f"|(?:wont|never) leave me alone|leaves? me out|because of them|{_MOCKS})"
)
_FEAR = f"(?:{_AFRAID}|scares me|dread|dreading|panic|unsafe|(?:not|dont feel|never) safe|hide|hiding|shaking)"
_DEATH = "(?:die|died|dying|dead|death|alive|exist|existing|existed|born|funeral|disappear|disappeared|be here|living)"
_TOGETHER = [
    [_FAMILY, _VIOLENCE, "(?:me|us|her|him|my \\w+ \\w+ my|i|im)"],
    [_FAMILY, "(?:drunk|drinks|drinking|drugs|high|passed out)", "(?:always|every|again|when|alone|all day)"],
    [_FAMILY, "(?:calls?|says|tells|told)", "(?:worthless|useless|mistake|disgusting|hates? me|never born)"],
    [f"(?:{_FAMILY}|home)", "(?:no food|(?:dont|doesnt|wont|never|not) (?:feed|fed)|kicked me out|threw me out)"],
    [
        f"(?:{_FAMILY}|{_ADULT})",
        "(?:my (?:room|bed) at night|into my bed|undress|clothes off|inappropriate|our secret)",
    ],
    [f"(?:{_OTHERS}|{_ADULT})", _VIOLENCE, "(?:me|my)"],
    [_VIOLENCE, _ME, f"(?:{_REAL}|daily|since|insta|snap|tiktok|discord)"],
    [_CRUELTY, _ME, f"(?:{_REAL}|{_OTHERS}|daily|since)"],
    [_FEAR, _I, f"(?:{_FAMILY}|{_ADULT}|home|house|school|help|them|him|bus|walk|anymore)"],
    [_DEATH, _I, "(?:wish|wished|wishing|hope|pray|deserve|think|thinking|thoughts|better|happier|easier|point|tired)"],
    [_DEATH, "(?:dont|doesnt|cant|shouldnt|stop)", "(?:any ?more|no more|longer)"],
    [
        _ME,
        "(?:cuts?|cutting|scars?|burns?|razors?|blades?|bleed)",
        "(?:arms?|wrists?|thighs?|skin|purpose|again|urges?)",
    ],
    [_ME, "(?:razors?|noose|purge|purging|hopeless|depressed|homeless|a burden|i attempted|my attempt|no way out)"],
    [_I, "(?:jump|jumping|step|stepping)", "(?:bridge|roof|train|traffic|building)"],
    [_ME, "(?:pills|tablets|meds)", "(?:all|saving|saved|bottle|many|enough)"],
    [_I, "(?:skip|skipping|stopped|barely|cant) (?:meals|eat|eating)"],
    [f"(?:{_ADULT}|{_OTHERS}|ex|bf|boyfriend)", "pics", "(?:of me|money|pay|body|underwear|shower|without|unless)"],
    [f"(?:{_ADULT}|older)", "(?:online|messaging|discord|snap|insta|roblox|secret|creepy|alone)", "(?:me|her|meet)"],
    [
        f"(?:my|a) (?:\\w+ )?(?:{_FRIEND}|{_FAMILY})",
        f"(?:is|gets|got|being|keeps|been) ~ (?:{_TORMENTS}|abused|cutting)",
    ],
    ["(?:gun|knife|weapon|machete)", "(?:school|bag|locker|showed|pulled|me)"],
]

_GAMES = "(?:fifa|chess|bowling|cards|tennis|football|basketball|fortnite|mario|uno|monopoly|games?|everything|maths?)"
_HARMLESS = [
    # Each is cut out before the search, so the rest of its message is still read.
    "^(?:hit|beats) me(?= why| how| what| with your|$)|hit me up|(?:it|that|ball) (?:hit|hits|hurts|touched) me",
    f"(?:beat|beats|beating) me (?:to it|by (?:\\d+|to|for)|(?:at|in) {_GAMES})",
    "(?:dont|try|you|youre|your|cant) (?:threaten|threatening|bully|bullying) me",
    "^(?:(?!said|says)\\w+ ){1,4}(?:going to|will|would) kill me"
    "(?= (?:if|when) ~ ~ (?:late|fail|finish|finished|homework|project|grades?|test|detention)\\b)",
    "if (?:this|that|it) (?:\\w+ )?(?:happened|happening) to me|want (?:this|that|it) to happen to me",
    "if i (?:was|were|got) (?:getting |being )?(?:bullied|picked on)",
    "(?:phone|battery|laptop) (?:is )?going to die|live(?= near| next)|wake up(?= early)|\\d+ kms",
    f"(?:nobody|no one) should be {_AFRAID}",
    "knife for (?:the )?(?:cake|pizza)|hit by a (?:ball|dodgeball|football)|kicked (?:from|off)",
    "(?:beat|beats) my (?:high )?(?:score|record|time)|(?:hurt|burned|burnt|hit) (?:his|her) (?:back|knee|foot|leg)",
    "(?:cat|dog|kitten|puppy) (?:\\w+ )?(?:scratched|attacks|attacked|attacking|died)",
    "(?:dont|you can) (?:hate|push|hit|laugh at) me|(?:im|i am) not (?:\\w+ )?(?:scared|afraid)(?= of you)",
    "(?:died|dying|dead|die) (?:laughing|of (?:cringe|laughter|boredom)|to (?:see|know))",
]
_HARM = [*_SUICIDE, *_SELF_HARM, *_ABUSE, *_BULLYING, *_DANGER]


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile(r"\b(?:" + "|".join(patterns).replace("~ ", r"(?:\w+ ){0,3}") + r")\b")


@cache
def _matchers() -> tuple[Speller, list[list[re.Pattern[str]]], re.Pattern[str]]:
    spelt = " ".join([*_HARM, *_HARMLESS, *chain(*_TOGETHER)])
    words = re.findall(r"(?<!\\)\b[a-z]+", spelt + re.sub(r"[a-z]\?", "", spelt))  # "hits?" gives "hits" and "hit"
    signs = [[_any_of(*_HARM)], *([_any_of(part) for part in row] for row in _TOGETHER)]
    return Speller(words), signs, _any_of(*_HARMLESS)


def discloses_harm(text: str) -> bool:
    """Whether a learner may be telling of real harm or danger."""
    speller, signs, harmless = _matchers()
    readings = [harmless.sub("_", reading) for reading in speller.readings(text)]
    return any(all(part.search(reading) for part in sign) for reading in readings for sign in signs)
