from drnflow.progress import notify


def test_a_notice_is_one_line_that_cannot_steer_the_terminal(capsys):
    notify("トヨタ\x1b]0;title\x07\r\n\x9b2J\u202e")
    assert capsys.readouterr().err == "drnflow: トヨタ\\x1b]0;title\\x07\\r\\n\\x9b2J\\u202e\n"
