//! ESP's function language.

use crate::{Desk, Outcome};

const SOURCE: &str =
    "<window-source name='In'><schema-string>id*:int64,n:int32,s:string,at:stamp</schema-string></window-source>";

/// `rows` are JSON lines.
fn run(fields: &str, inside: &str, rows: &str) -> Outcome {
    let model = format!(
        "<project name='p'><contqueries><contquery name='q'><windows>{SOURCE}
        <window-functional name='Out'><schema-string>{fields}</schema-string>{inside}</window-functional>
        </windows><edges><edge source='In' target='Out'/></edges></contquery></contqueries></project>"
    );
    Desk::with(&[("m.xml", &model), ("in.jsonl", rows)]).run("run m.xml --input In=in.jsonl")
}

fn row(id: usize, text: &str) -> String {
    format!("{}\n", serde_json::json!({"id": id, "n": 7, "s": text, "at": "2027-03-02T13:04:05.5Z"}))
}

fn context(properties: &str, functions: &[(&str, &str)]) -> String {
    let function = |(name, text): &(&str, &str)| format!("<function name='{name}'><![CDATA[{text}]]></function>");
    let functions: String = functions.iter().map(function).collect();
    format!("<function-context>{properties}<functions>{functions}</functions></function-context>")
}

/// Works out every case in one window.
fn check(properties: &str, text: &str, cases: &[(&str, &str)]) {
    let names: Vec<String> = (0..cases.len()).map(|index| format!("f{index}")).collect();
    let functions: Vec<_> = names.iter().zip(cases).map(|(name, (function, _))| (&**name, *function)).collect();
    let fields = format!("id*:int64,{}:string", names.join(":string,"));
    let outcome = run(&fields, &context(properties, &functions), &row(1, text)).ends(0, &[]);
    let row: serde_json::Value = serde_json::from_str(&outcome.out).unwrap();
    for (name, (function, expected)) in names.iter().zip(cases) {
        assert_eq!(row[name].as_str().unwrap_or("null"), *expected, "{function}");
    }
}

#[test]
fn functions_convert_their_arguments() {
    let cases = [
        ("plain text (no call)", "plain text (no call)"),
        ("007", "007"),
        ("", "null"),
        ("sum($n, '1.5', outputNull(), )", "8.5"),
        ("diff(10, $n, 1)", "2"),
        ("quotient($n, 2)", "3.5"),
        ("long('9007199254740993')", "9007199254740993"),
        ("integer('12.9')", "12"),
        ("max($n, '8', 3)", "8.0"),
        ("precision(quotient(2, 3), 2)", "0.67"),
        ("if (equals($n, '7.0'), yes, no)", "yes"),
        ("equals($s, 7)", "0"),
        ("nequals($n, 1, 2)", "1"),
        ("if(gt($n, 9), 1)", "null"),
        ("ifNext(lt($n, 5), 'low', between($n, 5, 9), 'mid', 'high')", "mid"),
        ("switch($n, 6, 'six', 7, 'seven')", "seven"),
        ("index(1, 'a', 'b')", "b"),
        ("and('false', 1)", "0"),
        ("compare($n, 9)", "-1"),
        ("string(gt('100', '80'), gt('9', '80'), gt('b', 'a'), equals('true', true()))", "1011"),
        ("concatDelim('-', $n, toUpper(substring($s, 0, 4)))", "7-PUMP"),
        ("contains($s, 'x', '12')", "1"),
        ("substringAfter($s, ' at ')", "3 bar"),
        ("translate($s, '123', 'ab')", "pump ab at b bar"),
        (r"rgx('(\d+) bar', $s, 1)", "3"),
        (r"sum(rgx('\d+', $s))", "15.0"),
        (r"rgxV('\d+', $s, '+')", "12+3"),
        (r"rgxReplace('\d+', $s, '#')", "pump # at 3 bar"),
        (r"rgxReplaceAll($s, '\d+', '#')", "pump # at # bar"),
        ("rgxToken(' ', $s, 1)", "12"),
        ("rgxLastToken(' ', $s)", "bar"),
        ("rgxIndex('^p', 'x', $s)", "1"),
        ("rgxMatch(#digits, $s)", "1"),
        ("urlDecode(urlEncode('a&b é+'))", "a&b é+"),
        ("base64Decode(base64Encode($s))", "pump 12 at 3 bar"),
        ("timeGmtString($at, '%Y-%m-%d %H:%M:%S')", "2027-03-02 13:04:05"),
        ("timeSecondOfDay(timeGmtToLocal(timeParse('01:00:30', '%H:%M:%S')))", "3630"),
        ("string(timeDayOfWeek($at), ' ', timeDayOfYear($at), ' ', timeMinuteOfDay($at))", "2 60 784"),
    ];
    check(r"<expressions><expression name='digits'>\d\d</expression></expressions>", "pump 12 at 3 bar", &cases);
}

#[test]
fn properties_are_looked_into() {
    let property = |kind: &str, attributes: &str| {
        format!("<properties><property-{kind} name='p' {attributes}>$s</property-{kind}></properties>")
    };
    let xml = "<o:order xmlns:o='urn:o' xmlns='urn:d' id='4'><who>R &amp; D</who><line><qty>2</qty></line><line><qty>3</qty></line></o:order>";
    let cases = [
        ("xpath(#p, './who/text()')", "R & D"),
        ("xpath(#p, '/o:order/@id')", "4"),
        ("sum(xpath(#p, '//qty'))", "5.0"),
        ("xpath(#p, 'line[2]')", "<line><qty>3</qty></line>"),
        ("xpath($s, 'count(child::line)')", "2"),
        ("xpath(#p, 'none')", "null"),
    ];
    check(&property("xml", ""), xml, &cases);
    let cases = [
        ("json(#p, 'a.b[1].c')", "2"),
        ("sum(json(#p, 'a.b.c'))", "3.0"),
        ("json(#p, 'a.b[0]')", r#"{"c":1}"#),
        ("json($s, \"$['x y']\")", "z"),
    ];
    check(&property("json", ""), r#"{"a": {"b": [{"c": 1}, {"c": 2}]}, "x y": "z"}"#, &cases);
    let cases =
        [("listItem(#p, 1)", "b"), ("listSize(#p)", "3"), ("listItem(#p, 3)", "null"), ("setContains(#p, 'c')", "1")];
    check(&property("list", "delimiter='|'"), "a| b |c", &cases);
    check(
        &property("map", "outer=',' inner=':'"),
        "a:1, b:2",
        &[("mapValue(#p, 'b')", "2"), ("mapValue(#p, 'c')", "null")],
    );
}

#[test]
fn loops_make_numbered_events_after_the_windows_own() {
    let own = context(
        "<properties><property-json name='j'>$s</property-json></properties>",
        &[("key", "eventCounter()"), ("n", "eventNumber()")],
    );
    let inner = |item: &str| context("", &[("key", "eventCounter()"), ("n", "eventNumber()"), ("item", item)]);
    let loops = format!(
        "<event-loops><event-loop-json name='a' data='d'><use-json>#j</use-json><json>list</json>{}</event-loop-json>
        <event-loop-xml name='b' data='d'><use-xml>json(#j,'xml')</use-xml><xpath>//i</xpath>{}</event-loop-xml>
        <event-loop-regex name='c' data='d'><use-text>$s</use-text><regex group='1'>#(\\w+)</regex>{}</event-loop-regex></event-loops>",
        inner("json($d, 'v')"), inner("xpath($d, 'text()')"), inner("$d")
    );
    let rows = row(1, r##"{"list": [{"v": "x"}, {"v": "y"}], "xml": "<r><i>z</i></r>", "tag": "#w"}"##)
        + &row(2, r#"{"list": [{"v": "u"}]}"#);
    let fields = "key*:int64,n:int32,item:string";
    let all = run(fields, &(own.clone() + &loops), &rows).ends(0, &[]);
    assert_eq!([all.column("key"), all.column("n")], ["0 1 2 3 4 5 6", "0 1 2 3 4 0 1"]);
    assert_eq!(all.column("item"), r#"null "x" "y" "z" "w" null "u""#);
    let looped = run(fields, &(own + "<generate>0</generate>" + &loops), &rows).ends(0, &[]);
    assert_eq!([looped.column("key"), looped.column("n")], ["0 1 2 3 4", "0 1 2 3 0"]);
}

#[test]
fn a_loop_reads_results_and_does_not_repeat_what_its_item_leaves_alone() {
    let own =
        context("", &[("key", "eventCounter()"), ("label", "string('#', $key)"), ("s", "substringAfter($s, ':')")]);
    let inner = context("", &[("key", "eventCounter()"), ("label", "string($label, json($s, 'l.v'), json($d, 'v'))")]);
    let event_loop = format!(
        "<event-loops><event-loop-json name='a' data='d'><use-json>$s</use-json><json>l</json>{inner}</event-loop-json></event-loops>"
    );
    // Reading the document for each item would take many minutes.
    let items = vec![r#"{"v":"b"}"#; 20_000].join(",");
    let outcome = run(
        "key*:int64,label:string",
        &(own + &event_loop),
        &row(1, &format!(r#"head:{{"l":[{{"v":"a"}},{items}]}}"#)),
    );
    assert!(outcome.ends(0, &["20,002 out"]).column("label").starts_with(r##""#0" "#0aa" "#0ab""##));
}

#[test]
fn opcodes_are_kept_or_set() {
    let change = |op: &str, id: usize, text: &str| row(id, text).replacen('{', &format!("{{\"_op\":\"{op}\","), 1);
    let rows = [change("insert", 1, "a"), change("update", 1, "b"), change("delete", 1, "")].concat();
    let kept =
        run("id*:int64,s:string,g:string", &context("", &[("s", "toUpper($s)"), ("g", "guid()")]), &rows).ends(0, &[]);
    assert_eq!([kept.column("_op"), kept.column("s")], [r#""insert" "update" "delete""#, r#""A" "B" "B""#]);
    let log =
        run("g*:string,s:string", &(context("", &[("g", "guid()")]) + "<opcode>insert</opcode>"), &rows).ends(0, &[]);
    assert_eq!(log.column("s"), r#""a" "b" "b""#);
    let only_a =
        run("id*:int64,s:string", "<opcode>upsert</opcode><generate>equals($s, 'a')</generate>", &rows).ends(0, &[]);
    assert_eq!(only_a.column("_op"), r#""insert""#);
    let rows = [row(1, "upsert"), row(2, "upsert"), row(3, "oops"), row(4, "delete")].concat();
    let set = run("n*:int32,id:int64", "<opcode>$s</opcode>", &rows).ends(3, &["line 3: in q/Out: wrong opcode"]);
    assert_eq!([set.column("_op"), set.column("id")], [r#""insert" "update" "delete""#, "1 2 2"]);
}

#[test]
fn a_bad_document_rejects_its_event_and_a_bad_function_the_model() {
    let deep = |levels| "<a>".repeat(levels) + &"</a>".repeat(levels);
    let rows =
        [row(1, "<a>"), row(2, &deep(65)), row(3, "<a>3</a>"), row(4, "<a>x</a>"), row(5, &deep(100_000))].concat();
    let outcome = run("id*:int64,v:int32", &context("", &[("v", "xpath($s, '/a')")]), &rows);
    assert_eq!(
        outcome.ends(3, &["line 1: in q/Out: bad XML", "nested over 64", "line 4: in q/Out: bad value"]).column("v"),
        "3"
    );
    let deep = "abs(".repeat(100_000);
    let functions = [
        ("summ(1)", "did you mean `sum`"),
        ("random(1, 2)", "unknown function `random`"),
        ("abs(1, 2)", "does not take 2"),
        ("sum($m)", "unknown field `m`"),
        ("sum($n + 1)", "expected one field"),
        ("string('a)", "not closed"),
        ("xpath(#x, 'a')", "unknown property `x`"),
        ("xpath($s, '//')", "is not a path"),
        ("rgx('(', $s)", "not a regular expression"),
        (&deep, "nested too deeply"),
    ];
    for (function, message) in functions {
        run("id*:int64,v:string", &context("", &[("v", function)]), "").ends(2, &["m.xml:2:", message]);
    }
}
