use proptest::prelude::*;

use super::*;

fn artifact(source: &str, options: &[(&str, &str)]) -> Artifact {
    let options = options.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let destination = Artifact::DEFAULT_DESTINATION.into();
    Artifact { source: source.into(), options, destination, ..Artifact::default() }
}

fn download(source: &str, options: &[(&str, &str)]) -> (String, Download) {
    match artifact(source, options).origin().unwrap() {
        Provenance { url, retrieval: Retrieval::Http(download), .. } => (url, download),
        _ => panic!("{source} is taken for a repository"),
    }
}

#[test]
fn each_spelling_of_a_repository_is_understood() {
    for (source, url, subdirectory) in [
        ("git::https://a.test/r.git//x/y/", "https://a.test/r.git", Some("x/y")),
        ("git::ssh://git@a.test:22/r?ref=v1", "ssh://git@a.test:22/r", None),
        ("git://[::1]:9418/r//x?depth=1", "git://[::1]:9418/r", Some("x")),
        ("git::git@a.test:me/r", "git@a.test:me/r", None),
        ("git@a.test:me/r.git//x", "git@a.test:me/r.git", Some("x")),
        ("github.com/me/r", "https://github.com/me/r.git", None),
        ("gitlab.com/me/r.git/x/y", "https://gitlab.com/me/r.git", Some("x/y")),
        ("git::bitbucket.org/me/r//x", "https://bitbucket.org/me/r.git", Some("x")),
    ] {
        let origin = artifact(source, &[]).origin().unwrap();
        assert!(matches!(origin.retrieval, Retrieval::Git(_)), "{source}");
        assert_eq!((&*origin.url, origin.subdirectory.as_deref()), (url, subdirectory));
    }
}

#[test]
fn a_server_gets_the_parameters_that_are_not_ours_as_they_were_written() {
    let source = "https://a.test/f?sig=a%2fb+c&archive=zip&x=1&ref=main#part";
    let (url, file) = download(source, &[("x", "2 &"), ("checksum", &"A".repeat(40))]);
    assert_eq!(url, "https://a.test/f?sig=a%2fb+c&ref=main&x=2%20%26");
    assert_eq!(file.packing.archive, Some(Archive::Zip));
    assert!(file.checksum == Some(Checksum::Given(HashAlgorithm::Sha1, "a".repeat(40))));
}

#[test]
fn the_longest_extension_says_how_a_file_is_packed() {
    for (name, archive, codec, file_name) in [
        ("app-1.2.tar.gz", Some(Archive::Tar), Some(Codec::Gzip), "app-1.2"),
        ("a.tzst", Some(Archive::Tar), Some(Codec::Zstd), "a"),
        ("my%20rows.sql.xz", None, Some(Codec::Xz), "my rows.sql"),
        ("a.zip.sig", None, None, "a.zip.sig"),
        ("a.tar.gz?archive=false", None, None, "a.tar.gz"),
        ("get?filename=b", None, None, "b"),
    ] {
        let (_, file) = download(&format!("http://a.test/{name}"), &[]);
        assert_eq!((file.packing, &*file.file_name), (Packing { archive, codec }, file_name));
    }
}

#[test]
fn what_cannot_be_fetched_is_refused_by_name() {
    for (source, words) in [
        ("s3::https://a.test/b/k", "s3 sources"),
        ("s3://b/k", "s3 sources"),
        ("b.s3.amazonaws.com/k", "s3 sources"),
        ("https://a.test/k?aws_access_key_id=hunter2", "s3 sources"),
        ("gcs::https://a.test/b", "gcs sources"),
        ("www.googleapis.com/storage/v1/b", "gcs sources"),
        ("hg::https://a.test/r", "hg sources"),
        ("git::file:///etc", "file sources"),
        ("", "missing"),
        ("/etc/passwd", "must be an http"),
        ("git::ext::sh -c x", "must be an http"),
        ("git::-oProxyCommand=x@a:b", "must be an http"),
        ("git::ssh://-oProxyCommand=x/r", "no valid host"),
        ("https://me:hunter2/x@a.test/f", "URL-encoded"),
        ("git::https://a.test/r//../x", "cannot hold"),
        ("git::https://a.test/r?ref=--upload-pack=x", "ref is not"),
        ("git::https://a.test/r?sshkey=hunter2!", "base64"),
        ("git::https://a.test/r?checksum=1", "no options but"),
        ("https://a.test/f?sshkey=hunter2", "only for a git"),
        ("https://a.test/f?checksum=sha256:00", "not as long"),
        ("https://a.test/f?checksum=crc:00", "must start with"),
        ("https://a.test/f?checksum=file:/etc/passwd", "must follow file:"),
        ("https://a.test/f?archive=rar", "archive must be"),
        ("https://a.test/f?filename=../x", "names no file"),
        ("https://a.test/..%2Fx", "names no file"),
        ("https://a.test", "names no file"),
        ("https://a.test/f//x", "only an archive"),
    ] {
        let error = artifact(source, &[]).origin().err().expect(source).to_string();
        assert!(error.contains(words) && !error.contains("hunter2"), "{source}: {error}");
    }
}

const PIECES: [&str; 22] = [
    "git::",
    "https://",
    "ssh://",
    "github.com",
    "a.test",
    "git@",
    "me:",
    "@",
    ":",
    "/",
    "//",
    "..",
    "-",
    "?",
    "&",
    "#",
    "ref=",
    "filename=",
    "%2F",
    "é",
    ".tgz",
    "x",
];

proptest! {
    #[test]
    fn whatever_is_accepted_stays_in_its_place(
        start in prop::sample::select(&["", "git::", "https://a.test/", "git::ssh://"][..]),
        pieces in prop::collection::vec(prop::sample::select(&PIECES[..]), 0..8),
    ) {
        if let Ok(origin) = artifact(&(start.to_owned() + &pieces.concat()), &[]).origin() {
            prop_assert!(!origin.url.starts_with('-'));
            let mut names = origin.subdirectory.iter().flat_map(|it| it.split('/'));
            prop_assert!(names.all(|name| !matches!(name, "" | "." | "..")));
            if let Retrieval::Http(file) = origin.retrieval && file.packing.archive.is_none() {
                prop_assert!(!file.file_name.contains('/') && file.file_name != "..");
            }
        }
    }

    #[test]
    fn no_login_or_query_is_shown(getter in "(git::)?", odd in "[a-z@:%!]{0,6}") {
        let query = if getter.is_empty() { "token" } else { "ref" };
        let source = format!("{getter}https://hunter2{odd}@a.test/f?{query}=hunter2");
        let artifact = artifact(&source, &[]);
        prop_assert_eq!(artifact.origin().unwrap().shown(), "https://a.test/f");
        let debugged = format!("{artifact:?}");
        prop_assert!(!debugged.contains("hunter2"));
    }
}
