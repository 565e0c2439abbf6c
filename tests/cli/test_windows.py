from edgefish.cli.windows import expanded, quoted


def test_only_wildcards_are_expanded(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PASSWORD", "a&b")
    for name in ("tank1", "tank[1]", "fish.jpg"):
        (tmp_path / name).touch()
    kept = ["tank[1]", "rtsp://admin:${PASSWORD}@cam.example/", "*.png", ""]
    assert expanded(["*.jpg", *kept]) == ["fish.jpg", *kept]


def test_powershell_gets_each_name_whole():
    names = r"D:\수조\a.jpg", "R&D (1)", "Ola's", "Ola's $1"
    assert list(map(quoted, names)) == [names[0], '"R&D (1)"', '"Ola\'s"', "'Ola''s $1'"]
