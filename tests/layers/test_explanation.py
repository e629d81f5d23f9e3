from xml.etree import ElementTree

from tests.support import pairs

MARKUP = ["<script>alert(1)</script>", '"><img src=x onerror=alert(1)>', "&amp;", "</span>"]


def test_html_shows_each_token_and_id_and_markup_stays_text(engine):
    layer, reference = pairs.made_up([("a", "b")], added_tokens=list(map(pairs.added, MARKUP)))
    text = "abba <b title='x'>\0é" + "".join(MARKUP)
    root = ElementTree.fromstring(pairs.on(engine, layer).explain(text)._repr_html_())

    assert {element.tag for element in root.iter()} == {"div", "span", "bdi"}
    assert {name for element in root.iter() for name in element.attrib} == {
        "class",
        "style",
        "title",
    }
    tokens, expected = [token for piece in root for token in piece], reference.encode(text)
    assert [token[0].text for token in tokens] == expected.tokens
    assert [int(token[1].text) for token in tokens] == expected.ids
    assert root[0].get("title") == "'abba'"
    styles = [token.get("style") for token in tokens]
    assert all(left != right for left, right in zip(styles, styles[1:], strict=False))
    assert ["outline" in style for style in styles] == [
        token in MARKUP for token in expected.tokens
    ]
