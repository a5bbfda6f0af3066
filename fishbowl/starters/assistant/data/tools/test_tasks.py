import tasks


def test_a_ticked_task_is_not_open():
    assert tasks.open_tasks("- [x] done\n- [ ] not done\n") == ["not done"]


def test_a_task_with_no_date_comes_last():
    ordered = ["b due:2027-01-02", "c due:2027-03-01", "a"]
    assert tasks.by_due_date(sorted(ordered)) == ordered


def test_tasks_are_gathered_from_every_note(tmp_path, capsys):
    (tmp_path / "a.md").write_text("- [ ] later\n")
    (tmp_path / "b.md").write_text("- [ ] soon due:2027-01-01\n")
    tasks.main(["--folder", str(tmp_path)])
    assert capsys.readouterr().out == "soon due:2027-01-01\nlater\n"
