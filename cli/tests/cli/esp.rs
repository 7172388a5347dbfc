//! ESP's windows and connectors, where the conformance cases do not reach.

use crate::Desk;

/// A source `In` of `(id*, g, v)` that reads `in.csv` and feeds `Out`.
fn desk(source_attributes: &str, properties: &str, window: &str, input: &str) -> Desk {
    let property = |pair: &str| {
        pair.split_once('=').map(|(name, value)| format!("<property name='{name}'>{value}</property>")).unwrap()
    };
    let properties: String =
        format!("type=pub fstype=csv fsname=in.csv {properties}").split_whitespace().map(property).collect();
    let model = format!(
        "<project name='p'><contqueries><contquery name='q'><windows>
        <window-source name='In' {source_attributes}><schema-string>id*:int32,g:string,v:double</schema-string>
        <connectors><connector class='fs'><properties>{properties}</properties></connector></connectors></window-source>
        {window}</windows><edges><edge source='In' target='Out'/></edges></contquery></contqueries></project>"
    );
    Desk::with(&[("m.xml", &model), ("in.csv", &input.replace(' ', "\n"))])
}

fn with_fields(kind: &str, key: &str, setup: &str, fields: &[(&str, &str)]) -> String {
    let schema: String = fields.iter().enumerate().map(|(index, (ty, _))| format!(",f{index}:{ty}")).collect();
    let exprs: String = fields.iter().map(|(_, expr)| format!("<field-expr>{expr}</field-expr>")).collect();
    format!(
        "<window-{kind} name='Out'>{setup}<schema-string>{key}{schema}</schema-string><output>{exprs}</output></window-{kind}>"
    )
}

#[test]
fn every_aggregate_function_is_right_after_deletes() {
    let cases = [
        ("double", "ESP_aSum(v)", "9.0"),
        ("double", "ESP_aAve(v)", "3.0"),
        ("double", "ESP_aMin(v)", "2.0"),
        ("double", "ESP_aMax(v)", "5.0"),
        ("double", "ESP_aStd(v)", "1.7320508075688772"),
        ("double", "ESP_aWAve(id,v)", "3.25"),
        ("double", "ESP_aMode(v)", "2.0"),
        ("string", "ESP_aCat(v,'|')", "2.0|2.0|5.0"),
        ("double", "ESP_aFirst(v)", ""),
        ("double", "ESP_aFirstNonNull(v)", "2.0"),
        ("double", "ESP_aLast(v)", ""),
        ("double", "ESP_aLastNonNull(v)", "5.0"),
        ("double", "ESP_aLastNonDelete(v)", "99.0"),
        ("double", "ESP_aLag(v,1)", "5.0"),
        ("int32", "ESP_aCount()", "5"),
        ("int32", "ESP_aCountNonNull(v)", "3"),
        ("int32", "ESP_aCountNull(v)", "2"),
        ("int32", "ESP_aCountDistinct(v)", "2"),
        ("string", "ESP_aLastOpcode()", "D"),
        ("int32", "ESP_aLastOpcode()", "3"),
        ("int32", "ESP_aCountOpcodes(1)", "7"),
        ("int32", "ESP_aCountOpcodes(3)", "2"),
        ("int32", "len(ESP_aGUID())", "36"),
    ];
    let window = with_fields("aggregate", "g*:string", "", &cases.map(|(ty, call, _)| (ty, call)));
    let desk =
        desk("", "", &window, "i,n,1,a,-7 i,n,2,a, i,n,3,a,2 i,n,4,a,2 i,n,5,a,5 i,n,6,a, i,n,7,a,99 d,n,1 d,n,7");
    desk.run("run m.xml --snapshot Out=o.csv").ends(0, &[]);
    assert_eq!(desk.read("o.csv").lines().nth(1).unwrap(), format!("a,{}", cases.map(|(.., value)| value).join(",")));
}

#[test]
fn timed_aggregates_and_counters_follow_the_pace() {
    let (input, calls) = (
        "i,n,1,a,1 i,n,2,a,2 i,n,3,a,3 i,n,4,a,4 i,n,5,a,5",
        ["Sum", "Ave", "Min", "Max"].map(|name| format!("ESP_a{name}Timed(v,3)")),
    );
    let fields: Vec<_> =
        calls.iter().map(|call| ("double", &**call)).chain([("int32", "ESP_aCountTimed(3)")]).collect();
    let outcome =
        desk("", "rate=1", &with_fields("aggregate", "g*:string", "", &fields), input).run("run m.xml --fast");
    let expected =
        ["1.0 3.0 6.0 4.0 9.0", "1.0 1.5 2.0 4.0 4.5", "1.0 1.0 1.0 4.0 4.0", "1.0 2.0 3.0 4.0 5.0", "1 2 3 1 2"];
    assert_eq!([0, 1, 2, 3, 4].map(|index| outcome.column(&format!("f{index}"))), expected);

    let outcome =
        desk("", "rate=1", "<window-counter name='Out' count-interval='2 seconds'/>", input).run("run m.xml --fast");
    assert_eq!(
        ["_time", "totalCount", "intervalCount"].map(|name| outcome.column(name)),
        ["2000 4000 4000", "2 4 5", "2 2 1"]
    );
}

#[test]
fn a_wrong_opcode_rejects_that_row_alone() {
    let input = "i,n,1,a,1 i,n,1,a,2 u,n,2,a,3 x,n,3,a,4 i,n,,a,5 sd,n,9,, i,n,4,a,6";
    let phrases = [
        "line 2: in q/In: duplicate key",
        "line 3: in q/In: absent key",
        "line 4: wrong opcode",
        "line 5: in q/In: null key",
    ];
    assert_eq!(
        desk("", "", "<window-copy name='Out'/>", input).run("run m.xml").ends(3, &phrases).column("v"),
        "1.0 6.0"
    );
    let outcome = desk("insert-only='true'", "", "<window-copy name='Out'/>", "i,n,1,a,1 d,n,1").run("run m.xml");
    assert_eq!(outcome.ends(3, &["line 2", "only inserts"]).column("_op"), r#""insert""#);
}

#[test]
fn a_failed_update_deletes_and_the_delete_of_a_rejected_row_is_dropped() {
    let window = with_fields("compute", "id*:int32", "", &[("int32", "v")]);
    let outcome = desk("", "", &window, "i,n,1,a,1 u,n,1,a,1e12 d,n,1 i,n,2,a,1e12 u,n,2,a,2")
        .run("run m.xml")
        .ends(3, &["2 rejected"]);
    assert_eq!([outcome.column("_op"), outcome.column("f0")], [r#""insert" "delete" "insert""#, "1 1 2"]);
}

#[test]
fn an_impure_compute_withdraws_the_row_that_it_stored() {
    let setup = "<expr-initialize><initializer type='int32'>integer n n = 0</initializer></expr-initialize>";
    let window = with_fields("compute", "id*:int32", setup, &[("int32", "n = n + 1 return n")]);
    assert_eq!(
        desk("", "", &window, "i,n,1,a,1 i,n,2,a,1 d,n,1 u,n,2,a,2 d,n,2").run("run m.xml").column("f0"),
        "1 2 1 3 3"
    );
}

#[test]
fn what_the_fs_connector_writes_it_reads_again() {
    let properties =
        [("type", "sub"), ("fstype", "csv"), ("fsname", "@ESP_PROJECT_OUTPUT@/o.csv"), ("snapshot", "true")];
    let properties: String =
        properties.iter().map(|(name, value)| format!("<property name='{name}'>{value}</property>")).collect();
    let window = format!(
        "<window-copy name='Out'><connectors><connector class='fs'><properties>{properties}</properties></connector></connectors></window-copy>"
    );
    let desk = desk("", "", &window, r#"i,n,1,"a,\"b",1 u,n,1,=c,2.5"#);
    desk.run("run m.xml").ends(0, &[]);
    let written = desk.read("output/o.csv");
    assert_eq!(written, "I,N,1,\"a,\\\"b\",1.000000\nUB,N,1,=c,2.500000\nD,N,1,\"a,\\\"b\",1.000000\n");
    desk.write("in.csv", &written);
    desk.run("run m.xml").ends(0, &[]);
    assert_eq!(desk.read("output/o.csv"), written);
}

#[test]
fn a_file_can_be_repeated_and_cut_short() {
    let desk = desk(
        "index='pi_EMPTY'",
        "repeatcount=2 maxevents=5",
        "<window-filter name='Out' index='pi_EMPTY'><expression>1</expression></window-filter>",
        "i,n,1,a,1 i,n,2,a,2",
    );
    assert_eq!(desk.run("run m.xml").column("id"), "1 2 1 2 1");
}

#[test]
fn bad_models_are_refused_by_name_and_line() {
    for (properties, window, phrases) in [
        (
            "",
            "<window-filter name='Out'><expression>vv > 1</expression></window-filter>",
            ["m.xml:4:47:", "did you mean `v`"],
        ),
        ("", "<window-lua name='Out'/>", ["m.xml:4:", "does not support <window-lua>"]),
        ("", "<window-copy name='Out' insert-onyl='true'/>", ["m.xml:4:", "did you mean `insert-only`"]),
        ("", "<window-copy name='Oot'/>", ["m.xml:4:", "did you mean `Oot`"]),
        ("dateformat=@FORMAT@", "<window-copy name='Out'/>", ["m.xml:3:", "--set FORMAT="]),
        ("fstype=binary", "<window-copy name='Out'/>", ["m.xml:3:", "does not support `binary`"]),
    ] {
        desk("", properties, window, "").run("check m.xml").ends(2, &phrases);
    }
}

#[test]
fn an_update_block_is_one_change_wherever_reads_are_cut() {
    let model = "<project name='p'><contqueries><contquery name='q'><windows><window-source name='S'>
        <schema-string>id*:int64,v:int64</schema-string></window-source></windows></contquery></contqueries></project>";
    let changes = crate::numbered_csv("I,N,1,0", 90_000, |old| format!("UB,N,1,{}\nD,N,1,{old}", old + 1));
    let desk = Desk::with(&[("m.xml", model), ("s.csv", &changes)]);
    assert_eq!(desk.run("run m.xml --input S=s.csv --snapshot S=-").ends(0, &[]).column("v"), "90000");
}
