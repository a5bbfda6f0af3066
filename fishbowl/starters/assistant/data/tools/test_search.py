import search


def test_a_line_must_hold_every_word_in_any_case():
    assert search.matching_lines("Call the Bank\nbank holiday", ["bank", "CALL"]) == [(1, "Call the Bank")]


def test_results_name_their_file_and_line(tmp_path, capsys):
    (tmp_path / "day.md").write_text("# Monday\nwater the plants\n")
    search.main(["plants", "--folder", str(tmp_path)])
    assert capsys.readouterr().out == "day.md:2: water the plants\n"
