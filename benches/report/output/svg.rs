//! What the charts share.

pub fn document(width: usize, height: usize, text_colour: &str, content: &str) -> String {
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"sans-serif\" font-size=\"12\" \
         fill=\"{text_colour}\">\n{content}</svg>\n"
    )
}

pub fn text(x: usize, y: usize, style: &str, content: &str) -> String {
    let content = content.replace('`', "").replace('&', "&amp;").replace('<', "&lt;");
    format!("<text x=\"{x}\" y=\"{y}\" {style}>{content}</text>\n")
}
